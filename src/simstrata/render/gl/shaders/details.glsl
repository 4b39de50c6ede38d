// A material's maps, alpha and vertex colours, as in the CPU renderer. Include it after `textures`.
const int COLOR_MAP = 0, ALPHA_MAP = 1, NORMAL_MAP = 2, FINISH_MAP = 3, OCCLUSION_MAP = 4, MAP_COUNT = 6;

struct Detail {
    mat2x4 transforms[MAP_COUNT];
    ivec4 maps[MAP_COUNT];  // The first and last level, the first row of `uvs`, and the sampler.
    vec3 emission_color;
    float normal_scale;
    float opacity, cutoff, shadow_cutoff, occlusion_strength;
    int first_color, triangle_count, is_unlit, is_shell;
};

layout(std430, binding = 13) readonly buffer Details { Detail details[]; };

// Returns where a shape's point lies in one of its maps.
Lookup on_map(Shape shape, int index, int triangle, vec3 p, vec3 normal) {
    int first = details[shape.detail].maps[index].z;
    mat2x3 planar = mat2x3(shape.texture_scale.x, 0, 0, 0, -shape.texture_scale.y, 0);
    Lookup at = Lookup(0, p * planar, planar);
    if (first >= 0) at = shape.kind <= PLANE ? on_triangle(first + triangle, p) : on_round(shape, p, normal);
    mat2x4 transform = details[shape.detail].transforms[index];
    return Lookup(0, vec4(at.uv, 1, 0) * transform, at.gradients * mat2(transform));
}

vec4 vertex_color(Shape shape, int triangle, vec3 p) {
    int first = details[shape.detail].first_color;
    if (first < 0) return vec4(1);
    int second = first + details[shape.detail].triangle_count;
    return vec4(on_triangle(first + triangle, p).uv, on_triangle(second + triangle, p).uv);
}

// Returns the alpha at a shape's point. It is not averaged over the pixel, since labels follow it.
float exact_alpha(Shape shape, int triangle, vec3 p) {
    float alpha = details[shape.detail].opacity * vertex_color(shape, triangle, p).a;
    ivec4 map = details[shape.detail].maps[ALPHA_MAP];
    if (map.x < 0) return alpha;
    vec2 uv = on_map(shape, ALPHA_MAP, triangle, p, p).uv;
    if ((map.w & NEAREST) != 0) uv = texel_centre(levels[map.x], uv);
    return alpha * bilinear(levels[map.x], 0, wrapped(uv, map.w)).x / DATA_SCALE;
}

vec3 unit(vec3 v) { return v * inversesqrt(dot(v, v) + 1e-30); }

// Returns a unit normal tilted by a normal map's texel. The gradients of u and v give its tangents.
vec3 bumped(vec3 normal, mat2x3 gradients, vec3 texel, float strength) {
    vec3 up = unit(normal * dot(gradients[1], normal) - gradients[1]), right = cross(up, normal);
    if (dot(right, gradients[0]) < 0.0) right = -right;
    return unit(mat3(strength * right, strength * up, normal) * (2.0 * texel - 1.0));
}
