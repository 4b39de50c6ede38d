model: jetbot.xml
source: A look-alike of JetBot, built from primitives
synonyms: [jet bot, nvidia jetbot]
wheels: {left: left_wheel, right: right_wheel, radius: 0.03, track: 0.1125}
radius: 0.25
height_band: [0.05, 0.5]
max_speed: 0.25
max_turn_rate: 1.0
max_acceleration: 1.0
path_following: {angular_gain: 2.0, look_ahead: 0.25, stop_distance: 0.2}
random_action: {linear_acceleration_std: 1.0}
chase: {behind: 0.6, height: 0.4}
sensors:
  front: {type: camera, position: [0.042, 0, 0.1]}
  front_left: {type: camera, position: [0.042, 0.03, 0.1]}
  front_right: {type: camera, position: [0.042, -0.03, 0.1]}
  left: {type: camera, position: [-0.03, 0.05, 0.1], rpy_degrees: [0, 0, 90]}
  right: {type: camera, position: [-0.03, -0.05, 0.1], rpy_degrees: [0, 0, -90]}
  rear: {type: camera, position: [-0.105, 0, 0.1], rpy_degrees: [0, 0, 180]}
  lidar: {type: lidar, position: [-0.03, 0, 0.16], max_range: 30}
  scan: {type: lidar, position: [-0.03, 0, 0.14], beams: 1, samples: 720, max_range: 12}
  imu: {type: imu, position: [-0.03, 0, 0.04]}
rigs:
  front: [front]
  multi: [front_left, front_right, left, right, rear]
