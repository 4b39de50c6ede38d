// Writes depth and surface ids. Depth comes from the surface's equation, since a GPU snaps vertices to a grid
// before it interpolates.
#define PLACING readonly
#include tables

uniform vec4 window;
uniform float near, knee;  // The depth test is finest around the depth `knee`.

flat in ivec3 surface;
flat in vec3 plane;
layout(location = 0) out uvec2 seen;  // Inverse depth and surface id.

const float MISS = 1e30;

// Returns where a ray enters and leaves the unit sphere.
vec2 through_ball(vec3 origin, vec3 step) {
    float per_length = 1.0 / (dot(step, step) + 1e-20), middle = -dot(origin, step) * per_length;
    vec3 nearest = origin + middle * step;
    float room = 1.0 - dot(nearest, nearest);
    return room >= 0.0 ? middle + vec2(-1, 1) * sqrt(room * per_length) : vec2(MISS, -MISS);
}

float curved_depth(vec3 pixel, out bool is_end) {
    float start = placed[surface.x].clip_from_shape[3].z, half_length = shapes[surface.x].half_length;
    vec3 step = mat3(placed[surface.x].rays) * pixel, origin = placed[surface.x].rays[3] + start * step;
    vec2 side = through_ball(origin * vec3(1, 1, surface.y == SPHERE), step * vec3(1, 1, surface.y == SPHERE));
    vec2 span = side;
    if (surface.y != SPHERE) {
        vec2 ends = (vec2(-half_length, half_length) - origin.z) / (abs(step.z) < 1e-20 ? 1e-20 : step.z);
        span = vec2(max(side.x, min(ends.x, ends.y)), min(side.y, max(ends.x, ends.y)));
        if (span.x > span.y) span = vec2(MISS, -MISS);
    }
    for (int end = -1; surface.y == CAPSULE && end < 2; end += 2) {
        vec2 ball = through_ball(origin - vec3(0, 0, end * half_length), step);
        span = vec2(min(span.x, ball.x), max(span.y, ball.y));
    }
    bool is_outside = span.x + start >= near;
    is_end = surface.y == CYLINDER && (is_outside ? span.x > side.x : span.y < side.y);
    return span.x <= span.y ? (is_outside ? span.x : span.y) + start : -1.0;
}

#ifdef DETAILED
#include textures
#include details

layout(binding = 4) uniform usampler2D previous;  // The layer in front, when transparent layers are peeled.
uniform bool is_coarse;
uniform int layer;  // From 0, or -1 if no layers are peeled.

bool is_shown(vec3 pixel, float closeness) {
    Shape shape = shapes[surface.x];
    int triangle = surface.z - shape.first_id;
    vec3 step = mat3(placed[surface.x].rays) * pixel, p = placed[surface.x].rays[3] + step / closeness;
    if (layer > 0 && closeness >= uintBitsToFloat(texelFetch(previous, ivec2(pixel), 0).x) * (1.0 - LAYER_GAP)) return false;
    if (layer >= 0 && details[shape.detail].is_shell != 0 && dot(true_normal(shape, triangle, p), step) > 0.0) return false;
    return exact_alpha(shape, triangle, p) >= (is_coarse ? details[shape.detail].shadow_cutoff : details[shape.detail].cutoff);
}
#endif

void main() {
    vec3 pixel = vec3(floor(gl_FragCoord.xy) + window.xy, 1);
    float closeness = dot(plane, pixel);
    bool is_end = false;
    if (surface.y > PLANE) {
        float z = curved_depth(pixel, is_end);
        if (z < near) discard;
        closeness = 1.0 / z;
    } else if (!(abs(closeness - gl_FragCoord.w) < 0.02 * gl_FragCoord.w)) {
        closeness = gl_FragCoord.w;  // The triangle is edge-on, or this is a shadow pass.
    }
#ifdef DETAILED
    if (!is_shown(pixel, closeness)) discard;
#endif
    seen = uvec2(floatBitsToUint(closeness), surface.z + int(is_end));
    gl_FragDepth = 1.0 / (1.0 + knee * closeness);
}
