# A task for the arm beside it: simstrata collect --task examples/arm/plum.yaml
robot: heron.yaml
objects:
  plum: {x: [0.33, 0.5], y: [0.05, 0.2]}
markers:
  marker: {x: [0.33, 0.5], y: [-0.2, -0.05]}
goal: {pick: plum, place: marker}
