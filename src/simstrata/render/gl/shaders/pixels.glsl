// Helpers for the compute shaders that run over a window of pixels.
layout(local_size_x = 16, local_size_y = 8) in;

uniform ivec4 window;  // The first pixel, then the size.

ivec2 own_pixel() { return window.xy + ivec2(gl_GlobalInvocationID.xy); }
bool is_inside(ivec2 pixel) { return all(greaterThanEqual(pixel, window.xy)) && all(lessThan(pixel, window.xy + window.zw)); }
int in_window(ivec2 pixel) { return (pixel.y - window.y) * window.z + pixel.x - window.x; }
float closeness_at(usampler2D raster, ivec2 pixel) { return uintBitsToFloat(texelFetch(raster, pixel, 0).x); }
vec3 levels_of(uint color) { return vec3(color & 255u, color >> 8 & 255u, color >> 16 & 255u); }

// Packs a colour into four bytes: red, green, blue and, for edge detection, brightness.
uint packed_color(vec3 levels) {
    uvec3 c = uvec3(min(levels, 255.0) + 0.5);
    return c.r | c.g << 8 | c.b << 16 | (c.r + 2u * c.g + c.b) >> 2 << 24;
}
