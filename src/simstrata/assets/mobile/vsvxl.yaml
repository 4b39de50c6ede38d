model: vsvxl.xml
source: A look-alike of VSVXL, built from primitives
wheels: {left: left_wheel, right: right_wheel, radius: 0.15, track: 1.52}
radius: 1.05
height_band: [0.05, 0.75]
max_speed: 1.0
max_turn_rate: 0.7
max_acceleration: 0.8
max_turn_acceleration: 1.5
path_following: {angular_gain: 1.5, look_ahead: 0.9, stop_distance: 0.6}
chase: {behind: 3.0, height: 2.0}
sensors:
  front: {type: camera, position: [0.67, 0, 0.34]}
  front_left: {type: camera, position: [0.67, 0.075, 0.34]}
  front_right: {type: camera, position: [0.67, -0.075, 0.34]}
  left: {type: camera, position: [-0.35, 0.72, 0.34], rpy_degrees: [0, 0, 90]}
  right: {type: camera, position: [-0.35, -0.72, 0.34], rpy_degrees: [0, 0, -90]}
  rear: {type: camera, position: [-0.67, 0, 0.34], rpy_degrees: [0, 0, 180]}
  lidar: {type: lidar, position: [0.5, 0, 0.7], beams: 32, elevation_degrees: [-16, 15]}
  scan: {type: lidar, position: [0.69, 0, 0.2], beams: 1, samples: 720, fov_degrees: 180, max_range: 30}
  imu: {type: imu, position: [0, 0, 0.25]}
rigs:
  front: [front]
  multi: [front_left, front_right, left, right, rear]
