# simstrata collect --task examples/tasks/fruit_bowl.yaml
prompt: Put the lemon in the bowl, then the soda can on the coaster.
setting: kitchen

objects:
  lemon: {x: [0.38, 0.55], y: [0.1, 0.3]}  # Metres from the arm's base: x ahead, y to its left.
  bowl: {x: [0.45, 0.55], y: [-0.1, 0.0]}
  drink: {model: soda_can, x: [0.38, 0.55], y: [0.1, 0.35]}

markers:
  coaster: {x: 0.45, y: [-0.35, -0.25], color: [0.2, 0.4, 0.75]}

cameras:
  front: {position: [1.35, 0.3, 0.6], look_at: [0.35, 0, 0.2]}

goal:
  - {pick: lemon, place: bowl}
  - {pick: drink, place: coaster}
