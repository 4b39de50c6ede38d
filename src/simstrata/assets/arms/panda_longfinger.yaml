model: package://envpool_assets_mujoco_large/mujoco/playground/assets/mujoco_menagerie/franka_emika_panda/panda.xml
source: MuJoCo Menagerie, franka_emika_panda (Apache-2.0), with longer fingers
synonyms: [long finger panda]
home: [0, -0.35, 0, -2.2, 0, 1.85, 0.7853981633974483]
max_velocities: [2.175, 2.175, 2.175, 2.175, 2.61, 2.61, 2.61]
max_accelerations: [15, 7.5, 10, 12.5, 15, 20, 20]
tool: {position: [0, 0, 0.1634]}
grip_force: 35  # The Franka Hand's continuous 70 N, shared between its fingers.
