needed_settings:
  lists: {LD_LIBRARY_PATH: ":", NVIDIA_DRIVER_CAPABILITIES: ","}
  # MuJoCo refuses to start if these two variables name different back ends.
  must_agree: [[MUJOCO_GL, PYOPENGL_PLATFORM]]
