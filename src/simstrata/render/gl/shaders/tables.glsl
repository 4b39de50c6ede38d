// The scene's tables, as buffers.py uploads them. Pixels are addressed as in images, with row 0 at the top.

const int TRIANGLES = 0, PLANE = 1, SPHERE = 2, CYLINDER = 3, CAPSULE = 4;
const int UNTEXTURED = 0, OWN_UV = 1, PLANAR = 2, CUBE = 3;

struct Shape {
    vec3 albedo;
    float roughness;
    vec3 texture_scale;
    float half_length;
    vec2 texture_offset;
    float reflectance, metallic;
    float emission;
    int kind, link, first_id;
    int first_normal, first_uv, mapping, first_level;
    int last_level, first_packet, first_coarse_packet, detail;
};

struct Placed {
    mat4x3 clip_from_shape;
    mat4x3 rays;  // A pixel (x, y) at depth z shows the point rays * (x z, y z, z, 1) of the shape.
    mat3 world_normals;
};

layout(std430, binding = 0) readonly buffer Shapes { Shape shapes[]; };
layout(std430, binding = 1) PLACING buffer Placements { Placed placed[]; };
layout(std430, binding = 2) readonly buffer Normals { vec4 normals[]; };

// Returns a surface's geometric normal at a point, in the shape's frame and not normalised.
vec3 true_normal(Shape shape, int triangle, vec3 p) {
    if (shape.kind <= PLANE) return normals[4 * (shape.first_normal + triangle)].xyz;
    if (shape.kind == CYLINDER) return triangle > 0 ? vec3(0, 0, p.z) : vec3(p.xy, 0);
    return vec3(p.xy, p.z - clamp(p.z, -shape.half_length, shape.half_length));
}
