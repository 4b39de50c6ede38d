#include pixels
layout(std430, binding = 12) writeonly buffer Results { float results[]; };

layout(binding = 0) uniform usampler2D raster;
uniform int start;

void main() {
    ivec2 pixel = own_pixel();
    if (!is_inside(pixel)) return;
    float closeness = closeness_at(raster, pixel);
    results[start + in_window(pixel)] = closeness > 0.0 ? 1.0 / closeness : 0.0;
}
