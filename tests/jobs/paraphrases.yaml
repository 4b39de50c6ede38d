# Model-written sentences. Each job is followed by ways in which people ask for it.
- job: {kind: fleet, robots: {carter: 12}, scene: warehouse, racks: 40}
  sentences:
    - Put twelve Carters in a warehouse that has 40 shelves
    - Place 12 Nova Carters in a warehouse containing forty racks.
    - I'd like a warehouse with 40 racks and a dozen Carters in it, please
    - In a warehouse which holds 40 shelves, simulate twelve Carters
    - Could you drop 12 Carters into a 40-shelf warehouse?
    - Set up a warehouse of 40 racks, then add twelve Carters
    - Fill a 40 rack warehouse with 12 Carter robots
    - twelve Carters, warehouse, 40 shelves
    - Let's have twelve Carters drive around a warehouse where there are 40 shelves
    - Build a warehouse that's got 40 shelves and put 12 Carters in it
    - 12 Carters roaming a warehouse stocked with 40 shelves
    - Take 12 Carters and put them in a warehouse with 40 shelving units
    - I want to see how twelve Carters get around a warehouse with 40 racks
    - There should be 12 Carters and 40 shelves in the warehouse
    - Deploy a fleet of twelve Carters to a warehouse lined with 40 racks
    - Hey, can you spin up 12 Carters in a warehouse (40 racks)? Thanks!
    - Twelve Carters that drive between 40 shelves
    - A warehouse, 40 racks, with 12 Carters driving about
    - Send twelve Carters through a warehouse of forty shelves
    - We're going to need 12 Carters in a warehouse with 40 racks
    - 12 Carters making their way through a warehouse with 40 racks
    - "robots: 12 Carters, scene: warehouse, racks: 40"
- job: {kind: fleet, robots: {carter: 3, spot: 2}, scene: office, duration: 30}
  sentences:
    - Put three Carters and two Spots in an office for 30 seconds
    - For half a minute, let 3 Carters and 2 Spots wander around the office
    - An office shared by three Carters and a pair of Spots, 30 seconds long
    - 3 Carters together with 2 robot dogs in an office, lasting thirty seconds
    - Simulate 30 seconds of an office in which three Carters and two Spots are moving around
    - Put 3 Carters in an office and add 2 Spots. Run it for 30 s.
    - three Carters and two Spots driving in the same office over 30 seconds
    - 30 seconds' worth of 3 Carters and 2 Spots in an office
    - A mixed fleet of five robots, 3 Carters and 2 Spots, in an office for 30 sec
- job: {kind: fleet, robots: {jetbot: 4}, duration: 10, stride: 15, video: {cameras: [overhead]}}
  sentences:
    - Film four Jetbots from above for ten seconds
    - Can I get a 10-second overhead video of 4 Jetbots?
    - Make a ten second clip of four Jetbots, seen from above
    - a top-down video of 4 Jetbots that lasts 10 seconds
    - Four Jetbots filmed from the top for 10 s
    - Shoot a bird's-eye view of four Jetbots for 10 seconds
    - Take a 10 second video showing four Jetbots from overhead
    - a 10 s mp4 of 4 Jetbots from above
- job: {kind: fleet, robots: {carter: 5}, episodes: 3, duration: 20, sensors: [lidar]}
  sentences:
    - Three episodes of five Carters with lidar, each 20 seconds long
    - 3 runs of 20 seconds each with 5 lidar-equipped Carters
    - Five Carters, each carrying a lidar, for three 20-second episodes
    - 5 Carters that have lidars, 3 episodes, 20 seconds per episode
    - Record lidar data from five Carters in 3 episodes of 20 seconds
    - 3 episodes lasting 20 s of 5 Carters with their lidars turned on
- job: {kind: fleet, robots: {carter: 8}, placement: grid}
  sentences:
    - Arrange eight Carters in a grid
    - 8 Carters laid out on a grid
    - eight Carters starting from a grid
- job: {kind: fleet, robots: {carter: 8}, scene: warehouse, placement: random}
  sentences:
    - Scatter eight Carters around the warehouse
    - Place 8 Carters randomly in a warehouse
    - 8 Carters at random positions in a warehouse
    - eight Carters spread randomly across a warehouse
- job: {kind: drive, robot: jetbot, scene: office, rooms: 6, episodes: 20}
  sentences:
    - Have a Jetbot drive around an office that has six rooms, 20 times
    - I need twenty trips of one Jetbot in a six-room office
    - Put a Jetbot in an office with 6 rooms and record 20 episodes
    - 20 episodes in which a Jetbot explores an office made up of 6 rooms
    - Collect navigation data with a Jetbot, 20 trajectories, in an office of six rooms
    - A Jetbot finding its way around a 6 room office, 20 runs
    - Please could you send a Jetbot on 20 trips through an office with six rooms
    - 20 drives of a Jetbot in an office with 6 rooms
- job: {kind: drive, robot: spot, scene: warehouse, layers: [rgb, depth]}
  sentences:
    - Take Spot for a walk in the warehouse and record depth
    - Spot walks through a warehouse while capturing depth images
    - a Spot in a warehouse, recording colour and depth
    - Let a robot dog loose in the warehouse, with RGB-D
    - Walk a Spot round a warehouse. I also need depth maps.
    - a Spot robot in a warehouse with a depth camera
    - a Spot in a warehouse with depth enabled
- job: {kind: drive, robot: carter, episodes: 10, cameras: [front_left, front_right], exports: [{format: mobilitygen}]}
  sentences:
    - Ten trips of a Carter fitted with a stereo camera, saved in MobilityGen format
    - Using its stereo pair, a Carter records 10 trajectories for MobilityGen
    - a MobilityGen dataset of 10 Carter trips with stereo images
    - 10 episodes of a Carter with stereo vision, written out as MobilityGen
- job: {kind: collect, task: dual_pick_place_kitchen}
  sentences:
    - two arms in a kitchen doing pick and place
    - Two robot arms doing pick-and-place on a kitchen counter
    - pick and place with two Frankas in the kitchen
    - A pair of Pandas that pick and place objects in a kitchen
    - In the kitchen, have two arms do a pick & place task
    - a dual-arm robot doing pick and place
    - Put two arms in a kitchen and have them pick and place
    - kitchen pick and place using both arms
    - two arms picking and placing things side by side
    - a bimanual kitchen pick-and-place demo
    - two-arm pick and place
    - two-handed pick and place in a kitchen
    - two arms picking things up and putting them down in a kitchen
- job: {kind: collect, task: tomato_bowl_handoff, episodes: 5}
  sentences:
    - five episodes of two arms passing a tomato to each other
    - 5 demos where one arm hands a tomato to the other
    - Two Pandas hand a tomato over, five times
    - 5 tomato handovers
    - a tomato handover between two arms, 5 episodes
    - 5 episodes of passing a tomato from one arm to the other
- job: {kind: collect, task: stack_cube, episodes: 100}
  sentences:
    - Could you please generate 100 demonstrations of a Franka that stacks cubes?
    - I want a hundred episodes in which the robot stacks one block on another
    - Have the Panda stack two blocks a hundred times
    - one hundred cube-stacking demos, thanks
    - 100 episodes of cubes being stacked by a robot arm
    - Give me 100 examples of a robot putting one cube on top of another
    - stack cubes x100
    - block stacking, 100 trials
    - We need training data for cube stacking. 100 episodes should be enough.
    - I'm trying to train a policy to stack cubes and need 100 demos
    - Make a dataset containing 100 successful episodes of the stacking task
    - A Franka Emika Panda arm stacking blocks on a table, 100 rollouts
    - 100 episodes of placing the red cube on the green cube
    - "task: stack_cube, episodes: 100"
    - "number of episodes: 100, stack cubes"
    - gimme 100 eps of cube stacking
- job: {kind: collect, task: pick_cube, episodes: 50, cameras: [front, wrist], exports: [{format: lerobot}]}
  sentences:
    - 50 episodes of a Franka that has a wrist camera picking up a cube, in LeRobot format
    - Record a robot lifting a cube 50 times with a camera on its wrist and export it to LeRobot
    - I'd like a LeRobot dataset with fifty cube-picking demos, including the wrist view
    - Pick up the cube. 50 episodes. Add a wrist cam. Save as LeRobot.
    - Make 50 LeRobot episodes of cube lifting, seen from the front and wrist cameras
    - 50 demos of grabbing a block, with a camera mounted on the gripper, for LeRobot
    - fifty LeRobot-compatible demos of picking up a cube with a wrist-mounted camera
    - 50 cube pickups with an eye-in-hand camera, exported for use with LeRobot
    - 50 episodes of pick_cube with a front camera and a wrist camera, and convert the result to LeRobot
    - pick a cube off the table 50 times, filmed from the front and the wrist, formatted for LeRobot
- job: {kind: collect, task: pick_ycb_planned, options: {object: banana}, episodes: 10, layers: [rgb, depth, segmentation]}
  sentences:
    - Ten episodes of an arm grabbing a banana, with depth and segmentation
    - Get the robot to pick a banana up ten times, and save depth maps as well as segmentation masks
    - 10 demos of a banana being picked up, annotated with depth and instance segmentation
    - banana grasping, 10 episodes, RGB + depth + segmentation
    - 10 episodes of lifting a banana from the table with rgb/depth/segmentation
    - 10 episodes of reaching for a banana and picking it up, with both depth and segmentation labels
- job: {kind: collect, task: cube_to_box, options: {arm: so101}, episodes: 30}
  sentences:
    - 30 episodes of an SO-101 arm that picks up a cube and drops it in a box
    - Use the SO101 to put a block inside the box, thirty times
    - thirty demos of cube to box on the SO-101
- job: {kind: collect, task: pick_place_can, options: {object: mug}, episodes: 20}
  sentences:
    - 20 episodes of picking and placing a mug
    - pick and place with a mug, 20 demos
    - twenty demos of mug pick-and-place
    - Pick up a mug and put it on the marker, 20 times
    - 20 episodes of moving a mug to the marker
- job: {kind: collect, task: pick_cube, episodes: 20, randomise: [lights, textures]}
  sentences:
    - 20 episodes of picking up a cube under varying lighting and textures
    - Pick up a cube 20 times, randomizing the lights and the textures
    - 20 cube picking demos with different lighting and textures
    - 20 episodes of pick_cube with the lighting and textures randomised
    - 20 episodes of pick_cube where the lighting and textures are randomized
    - 20 episodes of pick_cube, and vary the lighting and textures from episode to episode
    - 20 episodes of pick_cube with different lights and textures each time
    - 20 episodes of pick_cube with a variety of lighting conditions and textures
- job: {kind: collect, task: pick_cube, episodes: 5, resolution: 640x480, stride: 2, seed: 3, workers: 4}
  sentences:
    - 5 episodes of pick_cube at a resolution of 640 by 480 and 15 frames per second, with a seed of 3, on 4 cores
    - Render 5 cube pickups in 640x480 at a frame rate of 15 fps, seeded with 3, using four parallel workers
    - pick_cube, 5 episodes, 640x480 @ 15 Hz, seed=3, 4 processes in parallel
    - 5 episodes of pick_cube with VGA images at 15 frames a second; set the seed to 3 and use 4 CPUs
- job: {kind: collect, task: stack_cube, episodes: 10, render: false}
  sentences:
    - Ten episodes of stacking cubes, without any images
    - stack cubes 10 times and don't render anything
    - 10 episodes of stack_cube, states only
    - 10 episodes of stack_cube, skip rendering
- job: {kind: sweep, tasks: [pick_cube, stack_cube], episodes: 10}
  sentences:
    - Ten episodes each of picking up a cube and stacking cubes
    - For each of pick_cube and stack_cube, collect 10 demos
    - Run pick_cube and stack_cube ten times each
- job: {kind: sweep, tasks: ["*"], episodes: 3}
  sentences:
    - Three episodes of every task
    - Run all of the tasks 3 times each
    - 3 demos for each of the built-in tasks
    - 3 episodes of each task
- job: {kind: mimic, source: demos/, episodes: 500}
  sentences:
    - Turn my demos in demos/ into 500 episodes
    - Use MimicGen to generate 500 demos from demos/
    - Take the recordings in demos/ and amplify them to 500 episodes
    - Please expand the demonstrations in the folder demos/ to 500 episodes
    - Generate 500 episodes from the demos in demos/ with mimic
