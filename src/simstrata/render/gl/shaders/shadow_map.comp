// Writes a shadow map. Each depth is biased by the slope across the filter, plus a texel for coarse meshes.
#include pixels
layout(std430, binding = 7) writeonly buffer Shadows { float shadow_depths[]; };

layout(binding = 0) uniform usampler2D raster;
uniform int start;
uniform float texel_angle;

float fall(ivec2 texel, ivec2 step, float here) {
    return min(abs(closeness_at(raster, texel - step) - here), abs(closeness_at(raster, texel + step) - here));
}

void main() {
    ivec2 texel = own_pixel();
    if (!is_inside(texel)) return;
    float here = closeness_at(raster, texel), biased = 1e18;
    if (here > 0.0 && is_inside(texel - 1) && is_inside(texel + 1)) {
        float z = 1.0 / here, side = z * texel_angle;
        biased = z + side + min((fall(texel, ivec2(1, 0), here) + fall(texel, ivec2(0, 1), here)) * z * z * 1.6, 8.0 * side);
    }
    shadow_depths[start + in_window(texel)] = biased;
}
