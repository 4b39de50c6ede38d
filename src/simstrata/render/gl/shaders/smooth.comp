// Morphological anti-aliasing, as in the CPU renderer, but each pixel searches for the ends of its edges.
#include pixels
layout(std430, binding = 11) readonly buffer Work { uint work[]; };
layout(std430, binding = 12) writeonly buffer Results { uint results[]; };

uniform ivec2 frame;
uniform int source, start;  // The colour plane (surface ids are in the next); the offset in the results.

uint at(int plane, ivec2 pixel) { return work[(plane * frame.y + pixel.y) * frame.x + pixel.x]; }

// Returns 0 if there is no edge between two pixels, or else the sign of their difference in brightness.
int edge(ivec2 a, ivec2 b) {
    if (!is_inside(a) || !is_inside(b) || at(source + 1, a) == at(source + 1, b)) return 0;
    int difference = int(at(source, a) >> 24) - int(at(source, b) >> 24);
    return abs(difference) > CONTRAST ? sign(difference) : 0;
}

// Returns the weight with which a pixel blends in its neighbour at the offset `across`.
float share(ivec2 pixel, ivec2 across) {
    int kind = edge(pixel, pixel + across);
    if (kind == 0) return 0.0;
    vec2 lengths, steps;
    for (int side = 0; side < 2; side++) {
        ivec2 along = abs(across.yx) * (2 * side - 1), end = pixel;
        int count = 0;
        for (; count < 2 * EDGE_REACH && edge(end + along, end + along + across) == kind; count++) end += along;
        lengths[side] = count;
        steps[side] = float(edge(end, end + along) == kind && edge(end - across, end - across + along) != kind);
    }
    float reach = min((lengths.x + lengths.y + 1.0) / 2.0, EDGE_REACH);
    vec2 areas = mix(vec2(lessThan(lengths, vec2(reach))) * 0.0625 / reach, 0.5 - 0.5 * (lengths + 0.5) / reach, lessThanEqual(lengths + 1.0, vec2(reach)));
    return dot(areas, steps);
}

void main() {
    ivec2 pixel = own_pixel();
    if (!is_inside(pixel)) return;
    vec2 upright = vec2(share(pixel, ivec2(1, 0)), share(pixel, ivec2(-1, 0))), level = vec2(share(pixel, ivec2(0, 1)), share(pixel, ivec2(0, -1)));
    bool is_upright = upright.x + upright.y > level.x + level.y;
    vec2 shares = is_upright ? upright : level;
    uint color = at(source, pixel);
    if (shares.x + shares.y > 0.0) {
        ivec2 step = ivec2(is_upright, !is_upright);
        vec3 own = levels_of(color), after = own, before = own;
        if (shares.x > 0.0) after = levels_of(at(source, pixel + step));
        if (shares.y > 0.0) before = levels_of(at(source, pixel - step));
        color = packed_color(sqrt(max(own * own * (1.0 - shares.x - shares.y) + after * after * shares.x + before * before * shares.y, 0.0)));
    }
    results[start + in_window(pixel)] = color;
}
