// Composites the roles by depth into colours (for anti-aliasing), link ids and normals. Two pixels per
// thread.
#define PLACING readonly
#include tables
#include pixels

layout(std430, binding = 3) readonly buffer Blocks { int block_shapes[]; };
layout(std430, binding = 11) buffer Work { uint work[]; };
layout(std430, binding = 12) writeonly buffer Results { uint results[]; };

layout(binding = 0) uniform usampler2D robots;
layout(binding = 1) uniform usampler2D objects;
layout(binding = 2) uniform usampler2D background;
uniform int ids_start, normals_start;  // Offsets in the results; negative if the layer is not wanted.
uniform mat3 camera_from_world;

uint compose(ivec2 pixel) {
    uvec2 seen = texelFetch(background, pixel, 0).xy, robot = texelFetch(robots, pixel, 0).xy, thing = texelFetch(objects, pixel, 0).xy;
    int role = 2, area = window.z * window.w, at = in_window(pixel);
    if (robot.x > seen.x) seen = robot, role = 0;
    if (thing.x > seen.x) seen = thing, role = 1;
    work[9 * area + at] = work[(3 * role + 2) * area + at];
    work[10 * area + at] = seen.y;
    int index = block_shapes[seen.y >> BLOCK_BITS];
    if (normals_start >= 0) {
        vec3 normal = vec3(0);
        if (seen.y > 0u) {
            vec3 step = mat3(placed[index].rays) * vec3(pixel, 1), p = placed[index].rays[3] + step / uintBitsToFloat(seen.x);
            normal = true_normal(shapes[index], int(seen.y) - shapes[index].first_id, p);
            normal = normalize(camera_from_world * (placed[index].world_normals * faceforward(normal, step, normal)));
        }
        for (int axis = 0; axis < 3; axis++) results[normals_start + 3 * at + axis] = floatBitsToUint(normal[axis]);
    }
    return seen.y > 0u ? uint(shapes[index].link + 1) : 0u;
}

void main() {
    ivec2 pixel = own_pixel() * ivec2(2, 1);
    if (!is_inside(pixel)) return;
    uint links = compose(pixel) | compose(pixel + ivec2(1, 0)) << 16;
    if (ids_start >= 0) results[ids_start + in_window(pixel) / 2] = links;
}
