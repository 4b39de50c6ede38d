model: carter.xml
source: A look-alike of Nova Carter, built from primitives
synonyms: [nova carter, nvidia carter, nvidia nova carter]
wheels: {left: left_wheel, right: right_wheel, radius: 0.14, track: 0.413}
radius: 0.55
height_band: [0.1, 0.62]
max_speed: 1.0
max_turn_rate: 1.0
path_following: {angular_gain: 2.0, look_ahead: 0.6, stop_distance: 0.5}
chase: {behind: 2.2, height: 1.5}
sensors:
  front: {type: camera, position: [0.21, 0, 0.38]}
  front_left: {type: camera, position: [0.21, 0.075, 0.38]}
  front_right: {type: camera, position: [0.21, -0.075, 0.38]}
  left: {type: camera, position: [-0.15, 0.23, 0.38], rpy_degrees: [0, 0, 90]}
  right: {type: camera, position: [-0.15, -0.23, 0.38], rpy_degrees: [0, 0, -90]}
  rear: {type: camera, position: [-0.47, 0, 0.38], rpy_degrees: [0, 0, 180]}
  lidar: {type: lidar, position: [-0.23, 0, 0.62], beams: 32, elevation_degrees: [-16, 15]}
  scan: {type: lidar, position: [0.21, 0, 0.2], beams: 1, samples: 720, fov_degrees: 180, max_range: 30}
  imu: {type: imu, position: [-0.11, 0, 0.2]}
rigs:
  front: [front]
  multi: [front_left, front_right, left, right, rear]
