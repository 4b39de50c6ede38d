// Composes each shape's transforms for one view, in double precision.
#define PLACING writeonly
#include tables
layout(local_size_x = 64) in;

layout(std430, binding = 3) readonly buffer Mounts { dmat4 mounts[]; };  // link_from_shape, then its inverse.
layout(std430, binding = 4) readonly buffer Links { dmat4 links[]; };
layout(std430, binding = 5) readonly buffer View { dmat4 clip_from_world, world_from_clip; };
uniform int count;

void main() {
    int i = int(gl_GlobalInvocationID.x);
    if (i >= count) return;
    dmat4 link = links[shapes[i].link], back = dmat4(transpose(dmat3(link)));
    back[3].xyz = -dmat3(back) * link[3].xyz;
    dmat4 shape_from_world = mounts[2 * i + 1] * back;
    placed[i].clip_from_shape = mat4x3(mat4(clip_from_world * link * mounts[2 * i]));
    placed[i].rays = mat4x3(mat4(shape_from_world * world_from_clip));
    placed[i].world_normals = transpose(mat3(mat4(shape_from_world)));
}
