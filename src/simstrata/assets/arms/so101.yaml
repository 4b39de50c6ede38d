model: package://example-robot-data/robots/so_arm_description/urdf/so101.urdf
source: TheRobotStudio's SO-101 (Apache-2.0), from example-robot-data
synonyms: [so 101, so arm 101]
home: [0, -0.6, 0.25, 1.55, -1.52]
max_velocities: 3  # Its STS3215 servos turn at 4.7 rad/s with no load.
max_accelerations: 12
jaw: gripper
fingers: [moving_jaw, fixed_jaw]
tool: {position: [0.0101, -0.0002, -0.094], rpy: [3.141592653589793, 0, 1.5707963267948966]}  # In the middle of a 3 cm cube.
grip_force: 15  # Half of the servo's torque, as LeRobot sets it.
wrist_camera: {position: [0.006, 0.062, -0.025], look_at: [0.006, 0.005, -0.13], up: [0, 1, 0], fov_degrees: 70}
