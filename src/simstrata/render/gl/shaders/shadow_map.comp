// Writes a shadow map. Each depth is biased by the slope across the filter, plus a texel for coarse meshes.
#include pixels
layout(std430, binding = 7) writeonly buffer Shadows { float shadow_depths[]; };

layout(binding = 0) uniform usampler2D raster;
uniform int start;
uniform float texel_angle, curved_bias;

float fall(ivec2 texel, ivec2 step, float here) {
    return min(abs(closeness_at(raster, texel - step) - here), abs(closeness_at(raster, texel + step) - here));
}

// Returns the lesser second difference on a texel's two sides. It is 0 on a plane, even at its edge.
float bend(ivec2 texel, ivec2 step, float here) {
    float before = here - 2.0 * closeness_at(raster, texel - step) + closeness_at(raster, texel - 2 * step);
    return min(abs(before), abs(here - 2.0 * closeness_at(raster, texel + step) + closeness_at(raster, texel + 2 * step)));
}

void main() {
    ivec2 texel = own_pixel();
    if (!is_inside(texel)) return;
    float here = closeness_at(raster, texel), biased = 1e18;
    if (here > 0.0 && is_inside(texel - 2) && is_inside(texel + 2)) {
        float z = 1.0 / here, side = z * texel_angle;
        biased = z + side + min((fall(texel, ivec2(1, 0), here) + fall(texel, ivec2(0, 1), here)) * z * z * 1.6, 8.0 * side);
        bool is_curved = (bend(texel, ivec2(1, 0), here) + bend(texel, ivec2(0, 1), here)) * z * z > 0.02 * side;
        if (is_curved) biased = min(biased, z + max(1.5 * side, curved_bias));
    }
    shadow_depths[start + in_window(texel)] = biased;
}
