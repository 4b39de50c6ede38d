// `node write.js TOOLS FOLDER` writes a small GLB file for each feature of glTF, with glTF Transform and gltfpack.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";

const [tools, folder] = process.argv.slice(2);
const require = createRequire(resolve(tools, "package.json"));
const load = (path) => import(pathToFileURL(resolve(tools, "node_modules", path)));
const { Document, NodeIO, VertexLayout } = require("@gltf-transform/core");
const extensions = require("@gltf-transform/extensions");
const functions = require("@gltf-transform/functions");
const sharp = require("sharp");
const { MeshoptEncoder } = await load("meshoptimizer/index.js");
const { encodeToKTX2 } = await load("ktx2-encoder/dist/node/index.js");

await MeshoptEncoder.ready;
const io = new NodeIO().registerExtensions(extensions.ALL_EXTENSIONS).registerDependencies({
  "draco3d.encoder": await require("draco3dgltf").createEncoderModule(),
  "meshopt.encoder": MeshoptEncoder,
});

const SIDE = 32;
const CLAMP = 33071;
const MIRROR = 33648;
const NEAREST = 9728;
const range = (count) => [...Array(count).keys()];
const turn = (x, y, z) => [x, y, z, 1].map((part) => part / Math.hypot(x, y, z, 1));

// Smooth and seamless, so that the way of filtering hardly matters, and unlike any mirror image of itself.
const pixels = Uint8Array.from(range(SIDE * SIDE).flatMap((index) => {
  const [u, v] = [index % SIDE, Math.floor(index / SIDE)].map((texel) => (2 * Math.PI * texel) / SIDE);
  return [150 + 80 * Math.sin(u + 1), 150 + 80 * Math.sin(v + 2), 130 + 60 * Math.sin(u + v), 128 + 127 * Math.sin(u) * Math.sin(2 * v)];
}));
const image = () => sharp(pixels, { raw: { width: SIDE, height: SIDE, channels: 4 } });
const png = await image().png().toBuffer();

// A textured, one-sided sheet that is bent and has no symmetry.
class Model {
  constructor() {
    this.document = new Document().setLogger({ debug() {}, info() {}, warn() {}, error: console.error });
    this.document.createBuffer();
    this.grid = range(81).map((index) => [(index % 9) / 8, Math.floor(index / 9) / 8]);
    this.texture = this.document.createTexture().setImage(png).setMimeType("image/png");
    this.material = this.document.createMaterial().setBaseColorTexture(this.texture).setBaseColorFactor([0.9, 0.6, 0.8, 1]);
    this.info = this.material.getBaseColorTextureInfo();
    this.primitive = this.document.createPrimitive().setMaterial(this.material);
    this.attribute("POSITION", (u, v) => [(2 * u - 1) * (1 - 0.4 * v), 1.6 * v - 0.8 + 0.3 * u * u, 0.6 * Math.sin(3 * u + v)]);
    this.attribute("NORMAL", () => [0, 0, 1]);
    this.attribute("TEXCOORD_0", (u, v) => [u, 1 - v]);
    const cells = range(72).filter((index) => index % 9 < 8);
    this.indices(4, cells.flatMap((i) => [i, i + 1, i + 10, i, i + 10, i + 9]));
    this.mesh = this.document.createMesh().addPrimitive(this.primitive);
    this.node = this.document.createNode("sheet").setMesh(this.mesh);
    this.scene = this.document.createScene().addChild(this.node);
    this.document.getRoot().setDefaultScene(this.scene);
  }

  accessor(rows, Type = Float32Array) {
    const type = { 1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4", 16: "MAT4" }[rows[0].length];
    return this.document.createAccessor().setType(type).setArray(Type.from(rows.flat()));
  }

  attribute(name, value, Type = Float32Array) {
    const accessor = this.accessor(this.grid.map((point) => value(...point)), Type);
    this.primitive.setAttribute(name, accessor);
    return accessor;
  }

  indices(mode, list) {
    this.primitive.setMode(mode).setIndices(this.accessor(list.map((index) => [index]), Uint16Array));
  }

  extension(name) {
    return this.document.createExtension(extensions[name]);
  }

  transform(info, texCoord = null) {
    const transform = this.extension("KHRTextureTransform").createTransform().setTexCoord(texCoord);
    info.setExtension("KHR_texture_transform", transform.setOffset([0.3, -0.2]).setRotation(0.6).setScale([1.5, 0.7]));
  }

  secondUVs(info) {
    this.attribute("TEXCOORD_1", (u, v) => [0.8 * v, 0.1 + 0.7 * u]);
    info.setTexCoord(1);
    return info;
  }

  wrap(s, t) {
    this.attribute("TEXCOORD_0", (u, v) => [2 * u - 0.5, 1.5 - 2 * v]);
    this.info.setWrapS(s).setWrapT(t);
  }

  colours() {
    this.attribute("COLOR_0", (u, v) => [0.2 + 0.8 * u, 1 - 0.7 * v, 0.5]);
  }

  morph(move) {
    const offsets = this.accessor(this.grid.map((point) => move(...point)));
    this.primitive.addTarget(this.document.createPrimitiveTarget().setAttribute("POSITION", offsets));
    return offsets;
  }

  morphs() {
    this.morph((u, v) => [v * v, 0, 0]);
    this.morph((u) => [0, -u, 0.3]);
    this.mesh.setWeights([0.6, 0.3]);
  }

  skin() {
    const elbow = this.document.createNode().setTranslation([0.2, 0.1, 0]).setRotation(turn(0.1, 0.1, 0.3));
    const shoulder = this.document.createNode().setTranslation([0, -0.2, 0.1]).setScale([0.8, 0.8, 0.8]).addChild(elbow);
    const unbind = this.accessor([0.1, -0.3].map((x) => [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, x, 0, 0, 1]));
    this.attribute("JOINTS_0", () => [0, 1, 0, 0], Uint8Array);
    this.attribute("WEIGHTS_0", (u, v) => [1 - v, v, 0, 0]);
    this.node.setSkin(this.document.createSkin().addJoint(shoulder).addJoint(elbow).setInverseBindMatrices(unbind));
    this.node.setTranslation([5, 0, 0]); // The node of a skinned mesh does not move it.
    this.scene.addChild(shoulder);
  }

  // Shows only a part of the texture, so that it is never minified, which each renderer does in its own way.
  magnify(times) {
    this.attribute("TEXCOORD_0", (u, v) => [u / times, (1 - v) / times]);
  }

  copies() {
    this.magnify(3);
    this.scene.removeChild(this.node);
    this.node.dispose();
    for (const k of range(5)) {
      const copy = this.document.createNode().setMesh(this.mesh).setScale([0.3, 0.2 + 0.05 * k, 0.3]);
      this.scene.addChild(copy.setTranslation([0.5 * k - 1, (k % 2) - 0.5, 0]).setRotation(turn(0.1, 0, 0.2 * k)));
    }
  }

  async ktx2(isUASTC) {
    const imageDecoder = async () => ({ data: pixels, width: SIDE, height: SIDE });
    const encoded = await encodeToKTX2(png, { isUASTC, imageDecoder, enableDebug: false, generateMipmap: true, needSupercompression: isUASTC });
    this.texture.setImage(encoded).setMimeType("image/ktx2");
    this.material.setAlphaMode("MASK");
    this.extension("KHRTextureBasisu").setRequired(true);
  }
}

const FEATURES = {
  plain() {},
  unindexed: (m) => m.document.transform(functions.unweld()),
  strip: (m) => m.indices(5, range(9).flatMap((i) => [72 + i, i])),
  fan: (m) => m.indices(6, [40, 0, 4, 8, 44, 80, 76, 72]),
  sparse(m) {
    m.morph((u, v) => [0, u > 0.7 && v > 0.9 ? 0.4 : 0, 0]).setSparse(true);
    m.mesh.setWeights([1]);
  },
  normalised(m) {
    m.attribute("TEXCOORD_0", (u, v) => [65535 * u, 40000 * v], Uint16Array).setNormalized(true);
    m.attribute("COLOR_0", (u, v) => [255 - 150 * u, 100 + 155 * v, 200, 255], Uint8Array).setNormalized(true);
  },
  default_scene(m) {
    const other = m.document.createScene().addChild(m.document.createNode().setMesh(m.mesh).setRotation(turn(0, 0, 0.5)));
    m.document.getRoot().setDefaultScene(other);
  },
  mirrored_node(m) {
    m.scene.removeChild(m.node.setRotation(turn(0.1, 0.2, 0.3)).setTranslation([0.2, 0, 0]));
    m.scene.addChild(m.document.createNode().setScale([-1, 0.7, 1.2]).addChild(m.node));
  },
  skin: (m) => m.skin(),
  morph: (m) => m.morphs(),
  node_weights(m) {
    m.morphs();
    m.node.setWeights([-0.4, 0.5]);
  },
  double_sided: (m) => m.material.setDoubleSided(true),
  unlit: (m) => m.material.setExtension("KHR_materials_unlit", m.extension("KHRMaterialsUnlit").createUnlit()),
  vertex_colours: (m) => m.colours(),
  second_uv_set: (m) => m.secondUVs(m.info),
  texture_transform: (m) => m.transform(m.info),
  transform_to_second_uv_set(m) {
    m.transform(m.secondUVs(m.info).setTexCoord(0), 1);
  },
  clamp: (m) => m.wrap(CLAMP, 10497),
  mirror: (m) => m.wrap(MIRROR, CLAMP),
  nearest(m) {
    m.magnify(12);
    m.info.setMagFilter(NEAREST).setMinFilter(NEAREST);
  },
  mask: (m) => m.material.setAlphaMode("MASK").setAlphaCutoff(0.3).setAlpha(0.8),
  mask_by_vertex(m) {
    m.attribute("COLOR_0", (u, v) => [1, 1, 1, Math.abs(u - v)]);
    m.material.setBaseColorTexture(null).setAlphaMode("MASK").setAlphaCutoff(0.3);
  },
  blend: (m) => m.material.setAlphaMode("BLEND").setAlpha(0.5).setBaseColorTexture(null),
  specular_glossiness(m) {
    const glossy = m.extension("KHRMaterialsPBRSpecularGlossiness").setRequired(true).createPBRSpecularGlossiness();
    glossy.setDiffuseTexture(m.texture).setDiffuseFactor([0.5, 0.9, 0.7, 1]).setSpecularFactor([0.04, 0.04, 0.04]);
    m.material.setBaseColorTexture(null).setExtension("KHR_materials_pbrSpecularGlossiness", glossy);
  },
  async specular_glossiness_converted(m) {
    FEATURES.specular_glossiness(m);
    await m.document.transform(functions.metalRough());
  },
  emission_map(m) {
    const strength = m.extension("KHRMaterialsEmissiveStrength").createEmissiveStrength().setEmissiveStrength(2);
    m.material.setEmissiveTexture(m.texture).setEmissiveFactor([0.4, 0.2, 0.3]).setExtension("KHR_materials_emissive_strength", strength);
    m.secondUVs(m.material.getEmissiveTextureInfo());
  },
  normal_map: (m) => m.transform(m.material.setNormalTexture(m.texture).getNormalTextureInfo()),
  metallic_roughness_map: (m) => m.secondUVs(m.material.setMetallicRoughnessTexture(m.texture).getMetallicRoughnessTextureInfo()),
  occlusion_map: (m) => m.secondUVs(m.material.setOcclusionTexture(m.texture).getOcclusionTextureInfo()),
  async webp(m) {
    m.texture.setImage(await image().removeAlpha().webp({ quality: 95 }).toBuffer()).setMimeType("image/webp");
    m.extension("EXTTextureWebP").setRequired(true);
  },
  async avif(m) {
    m.texture.setImage(await image().removeAlpha().avif({ quality: 95, effort: 0 }).toBuffer()).setMimeType("image/avif");
    m.extension("EXTTextureAVIF").setRequired(true);
  },
  ktx2_etc1s: (m) => m.ktx2(false),
  ktx2_uastc: (m) => m.ktx2(true),
  quantised: (m) => m.document.transform(functions.quantize()),
  async draco(m) {
    m.attribute("COLOR_0", (u, v) => [255 - 150 * u, 100 + 155 * v, 200, 255], Uint8Array).setNormalized(true);
    m.secondUVs(m.info);
    await m.document.transform(functions.draco());
  },
  async draco_skin(m) {
    m.skin();
    await m.document.transform(functions.draco());
  },
  meshopt: (m) => m.document.transform(functions.meshopt({ encoder: MeshoptEncoder })),
  async instancing(m) {
    m.copies();
    await m.document.transform(functions.instance());
  },
  copies: (m) => m.copies(),
};

const PACKED = {
  gltfpack: ["texture_transform"],
  gltfpack_compressed: ["vertex_colours", "-cc"],
  gltfpack_khr_meshopt: ["vertex_colours", "-cz"],
  gltfpack_floats: ["plain", "-cc", "-vpf", "-vtf"],
  gltfpack_fallback: ["plain", "-cf"],
  gltfpack_skin: ["skin", "-cc"],
  gltfpack_instancing: ["copies", "-cc", "-mi"],
};

for (const [name, change] of Object.entries(FEATURES)) {
  const model = new Model();
  await change(model);
  for (const accessor of model.document.getRoot().listAccessors()) {
    accessor.setBuffer(model.document.getRoot().listBuffers()[0]);
  }
  io.setVertexLayout(name === "plain" ? VertexLayout.SEPARATE : VertexLayout.INTERLEAVED);
  await io.write(`${folder}/${name}.glb`, model.document);
}
for (const [name, [source, ...flags]] of Object.entries(PACKED)) {
  const files = ["-i", `${folder}/${source}.glb`, "-o", `${folder}/${name}.glb`];
  execFileSync(process.execPath, [resolve(tools, "node_modules/gltfpack/cli.js"), ...files, ...flags]);
}
