model: package://envpool_assets_mujoco_large/mujoco/playground/assets/mujoco_menagerie/boston_dynamics_spot/spot.xml
source: MuJoCo Menagerie, boston_dynamics_spot (BSD-3-Clause)
synonyms: [boston dynamics spot, quadruped, spot quadruped, robot dog]
gait: spot
physics_rate: 450
radius: 0.7
height_band: [0.05, 0.8]
max_speed: 1.0
max_turn_rate: 1.0
path_following: {angular_gain: 2.0, look_ahead: 0.8, stop_distance: 0.5}
chase: {behind: 2.4, height: 1.6}
sensors:
  front: {type: camera, position: [0.44, 0, 0.01]}
  front_left: {type: camera, position: [0.44, 0.075, 0.01]}
  front_right: {type: camera, position: [0.44, -0.075, 0.01]}
  left: {type: camera, position: [0, 0.14, 0.04], rpy_degrees: [0, 0, 90]}
  right: {type: camera, position: [0, -0.14, 0.04], rpy_degrees: [0, 0, -90]}
  rear: {type: camera, position: [-0.44, 0, 0.01], rpy_degrees: [0, 0, 180]}
  lidar: {type: lidar, position: [0, 0, 0.26]}
  scan: {type: lidar, position: [0, 0, 0.15], beams: 1, samples: 720, max_range: 30}
  imu: {type: imu}
rigs:
  front: [front]
  multi: [front_left, front_right, left, right, rear]
