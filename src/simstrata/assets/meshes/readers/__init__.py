"""The reader of each mesh format. They are used through `simstrata.assets.meshes.files`."""
