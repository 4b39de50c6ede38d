// Filtered sampling of the CPU renderer's mipmaps, so that one draw call serves any number of textures.
layout(std430, binding = 4) readonly buffer Uvs { vec4 uvs[]; };
layout(std430, binding = 5) readonly buffer Texels { int texels[]; };
layout(std430, binding = 6) readonly buffer Levels { ivec4 levels[]; };

const float PI = 3.14159265;
const int REPEAT = 0, CLAMP = 1, MIRROR = 2, CLAMPED = CLAMP | CLAMP << 2;  // A sampler has two bits for each axis.

struct Lookup {
    int face;
    vec2 uv;
    mat2x3 gradients;
};

vec3 texel_at(int index) { return vec3(ivec3(texels[index]) >> ivec3(0, 10, 20) & 1023); }

vec3 bilinear(ivec4 level, int face, vec2 uv) {
    vec2 place = uv * level.yz + 0.5, share = fract(place);
    int at = level.x + face * level.w + int(place.y) * (level.y + 2) + int(place.x), below = at + level.y + 2;
    return mix(mix(texel_at(at), texel_at(at + 1), share.x), mix(texel_at(below), texel_at(below + 1), share.x), share.y);
}

vec2 wrapped(vec2 uv, int sampler) {
    ivec2 modes = ivec2(sampler, sampler >> 2) & 3;
    uv = mix(uv, fract(uv), equal(modes, ivec2(REPEAT)));
    return clamp(mix(uv, 1.0 - abs(2.0 * fract(0.5 * uv) - 1.0), equal(modes, ivec2(MIRROR))), 0.0, 1.0);
}

vec2 texel_centre(ivec4 level, vec2 uv) { return (floor(uv * level.yz) + 0.5) / level.yz; }

// Returns the mean linear RGB over a pixel, whose footprint on the surface is `across` by `down`.
vec3 sampled(Lookup at, ivec2 range, int sampler, vec3 across, vec3 down, int max_probes) {
    vec2 size = levels[range.x].yz, x = across * at.gradients, y = down * at.gradients;
    vec2 lengthwise = length(x * size) > length(y * size) ? x : y;
    float stretch = max(length(lengthwise * size), 1e-9), breadth = abs(x.x * y.y - x.y * y.x) * size.x * size.y / stretch;
    float probes = clamp(ceil(stretch / max(breadth, 1.0) - 0.6), 1.0, float(max_probes));
    float detail = clamp(log2(stretch / probes) - 0.3, 0.0, float(range.y - range.x));
    float coarser = clamp((fract(detail) - 0.5) / BLEND + 0.5, 0.0, 1.0);
    int level = range.x + int(detail);
    if ((sampler & NEAREST) != 0 && level == range.x && coarser == 0.0 && probes == 1.0) at.uv = texel_centre(levels[level], at.uv);
    vec3 total = vec3(0);
    for (int probe = 0; probe < int(probes); probe++) {
        vec2 uv = wrapped(at.uv + lengthwise * ((probe + 0.5) / probes - 0.5), sampler);
        if (coarser < 1.0) total += (1.0 - coarser) * bilinear(levels[level], at.face, uv);
        if (coarser > 0.0) total += coarser * bilinear(levels[level + 1], at.face, uv);
    }
    total /= 1023.0 * probes;
    return total * total;
}

Lookup on_cube(vec3 p) {
    vec3 size = abs(p);
    int axis = size.x >= size.y && size.x >= size.z ? 0 : size.y >= size.z ? 1 : 2;
    vec3 outward = vec3(axis == 0, axis == 1, axis == 2) * (p[axis] < 0.0 ? -1.0 : 1.0);
    mat2x3 sides = mat2x3(axis == 1 ? 1.0 : outward.z, 0, -outward.x, 0, axis == 1 ? 0.0 : -1.0, outward.y);
    vec2 st = p * sides / size[axis];
    return Lookup(2 * axis + int(p[axis] < 0.0), 0.5 * st + 0.5, (sides - outerProduct(outward, st)) * (0.5 / size[axis]));
}

// Maps a texture onto a curved primitive as MuJoCo does.
Lookup on_round(Shape shape, vec3 p, vec3 normal) {
    float radius = length(p.xy) + 1e-6, polar = atan(radius, normal.z) / PI;
    Lookup at = Lookup(0, vec2(fract(atan(p.y, p.x) / (2.0 * PI)), polar), mat2x3(0));
    at.gradients = mat2x3(vec3(-p.y, p.x, 0) / (2.0 * PI * radius * radius), vec3(0, 0, -1.0 / (PI * radius)));
    if (shape.kind == SPHERE) return at;
    if (normal.z == 0.0) {
        at.uv.y = 0.5 - 0.5 * p.z / shape.half_length;
        at.gradients[1].z = -0.5 / shape.half_length;
        return at;
    }
    if (shape.kind == CYLINDER) return Lookup(0, 0.5 * p.xy + 0.5, mat2x3(0.5));
    at.uv.y = 2.0 * polar - float(normal.z < 0.0);
    at.gradients[1] *= 2.0;
    return at;
}

// Evaluates a row of the UV table, which holds two affine maps of position.
Lookup on_triangle(int row, vec3 p) {
    mat2x4 affine = mat2x4(uvs[2 * row], uvs[2 * row + 1]);
    return Lookup(0, vec4(p, 1) * affine, mat2x3(affine));
}

// Returns how far a point slides along its tangent plane to the next pixel across, and the next down.
mat2x3 pixel_steps(mat3 rays, vec3 normal, vec3 step, float z) {
    vec3 slide = step / dot(normal, step);
    return z * mat2x3(rays[0] - slide * dot(normal, rays[0]), rays[1] - slide * dot(normal, rays[1]));
}

vec3 surface_texture(Shape shape, mat3 rays, int triangle, vec3 p, vec3 normal, vec3 step, float z, int max_probes) {
    vec3 scale = shape.texture_scale;
    Lookup at = Lookup(0, p.xy * vec2(1, -1), mat2x3(1, 0, 0, 0, -1, 0));
    if (shape.mapping == CUBE) {
        at = on_cube(p * scale);
        at.gradients = mat2x3(at.gradients[0] * scale, at.gradients[1] * scale);
    } else {
        if (shape.mapping == OWN_UV && shape.kind <= PLANE) {
            at = on_triangle(shape.first_uv + triangle, p);
        } else if (shape.mapping == OWN_UV) {
            at = on_round(shape, p, normal);
        }
        at = Lookup(0, at.uv * scale.xy + shape.texture_offset, mat2x3(at.gradients[0] * scale.x, at.gradients[1] * scale.y));
    }
    mat2x3 steps = pixel_steps(rays, normal, step, z);
    int sampler = shape.mapping == CUBE ? CLAMPED : REPEAT;
    return sampled(at, ivec2(shape.first_level, shape.last_level), sampler, steps[0], steps[1], max_probes);
}
