// Projects one shape per instance. A curved primitive is rasterised as its bounding box.
#define PLACING readonly
#include tables
layout(std430, binding = 3) readonly buffer Packets { float packets[]; };

uniform vec4 window;  // The target's first pixel, and its size.
uniform float near;
uniform bool is_coarse;

in int shape_index;
flat out ivec3 surface;  // The shape, its kind, and the surface's id.
flat out vec3 plane;  // The triangle's inverse depth is dot(plane, (x, y, 1)).
invariant gl_Position;

vec3 corner_of(int triangle, int corner) {
    int at = (triangle / LANES * 9 + corner * 3) * LANES + triangle % LANES;
    return vec3(packets[at], packets[at + LANES], packets[at + 2 * LANES]);
}

bool is_seen_from_behind(int triangle) {
    vec3 first = corner_of(triangle, 0);
    return dot(cross(corner_of(triangle, 1) - first, corner_of(triangle, 2) - first), first - placed[shape_index].rays[3]) >= 0.0;
}

void main() {
    int triangle = gl_VertexID / 3, kind = shapes[shape_index].kind;
    vec3 corner = corner_of(triangle, gl_VertexID % 3);
    if (kind == CAPSULE) corner.z *= 1.0 + shapes[shape_index].half_length;
    if (kind > PLANE) corner *= 1.01;
    vec3 clip = placed[shape_index].clip_from_shape * vec4(corner, 1);
    gl_Position = vec4((clip.xy - (window.xy - 0.5) * clip.z) * (2.0 / window.zw) - clip.z, clip.z - 2.0 * near, clip.z);

    surface = ivec3(shape_index, kind, shapes[shape_index].first_id);
    plane = vec3(0);
    if (is_coarse && shapes[shape_index].first_coarse_packet != shapes[shape_index].first_packet) {
        if (kind == PLANE && is_seen_from_behind(triangle)) gl_Position = vec4(2, 2, 2, 1);
        return;
    }
    triangle -= LANES * shapes[shape_index].first_packet;
    mat4x3 rays = placed[shape_index].rays;
    vec3 normal = normals[4 * (shapes[shape_index].first_normal + triangle)].xyz;
    float height = dot(normal, corner - rays[3]);  // Below 0 where the camera sees the front.
    if (kind == PLANE ? height >= 0.0 : kind > PLANE && height < 0.0) gl_Position = vec4(2, 2, 2, 1);
    if (kind > PLANE) return;
    surface.z += triangle;
    plane = normal * mat3(rays) / height;
}
