# Limits that packages have and their metadata lacks. When a solve picks a package in `when`, it is
# done again within `needs`. Names are conda's or PyPI's; ranges must be valid for both. An `optional` one
# breaks only a part, and gives way to the requirements.
- when: [pytorch<2.3, torch<2.3]
  needs: [numpy<2]
  why: built for NumPy 1, so `Tensor.numpy()` fails beside NumPy 2
- when: [tensorflow<2.18, tensorflow-cpu<2.18]
  needs: [numpy<2]
  why: built for NumPy 1, so the import fails beside NumPy 2
- when: [jaxlib<0.4.26]
  needs: [numpy<2]
  why: built for NumPy 1
- when: [tensorflow<2.7]
  needs: [numpy<1.24, protobuf<3.21]
  why: uses `np.object`, and generated code that protobuf 4 refuses
- when: [pytorch<2.1]
  needs: [mkl<2024.1]
  why: links to iJIT_NotifyEvent, which MKL 2024.1 dropped
- when: [pytorch<2.1, torch<2.1]
  needs: [setuptools<70]
  why: "`torch.utils.cpp_extension` imports `pkg_resources.packaging`, which setuptools 70 dropped"
  optional: true
- when: [tensorboard<2.21]
  needs: [setuptools<81]
  why: imports `pkg_resources`, which later releases of setuptools drop
- when: [typing_extensions<4]
  needs: [referencing<0.36, beautifulsoup4<4.13, multidict<6.1]
  why: later releases need typing_extensions 4, which their conda packages don't say
