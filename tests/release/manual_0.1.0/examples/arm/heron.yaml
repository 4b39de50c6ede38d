# Only `model` and `home` are needed here. The joints, their speed limits, the hand, the fingers, the tool
# frame and the wrist camera are worked out from the URDF. docs/arms.md lists the keys that override them.
model: heron.urdf
home: [0, 0.05, 1.35, 0, 1.7416, 0]  # Radians, from the base outwards. The gripper points down.
grip_force: 30                       # Newtons from each finger.
max_accelerations: [8, 8, 10, 15, 15, 15]
