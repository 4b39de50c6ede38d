"""Drawing and recording the environments of Gymnasium, robosuite and dm_control."""
