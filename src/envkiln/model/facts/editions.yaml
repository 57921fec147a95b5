# An edition decides the bytes that a spec and a lock give. Both are released, and never change.
#
# lock_format:       the format in which its locks are written
# package_order:     the tiers of layers, lowest first; plan/grouping.py says what each holds, and `system` is Debian
# variables:         what every image has, unless its base or its spec says otherwise
# records_addresses: whether an image's records depend on its addresses, and hold the values of its sources' `env`
# records_settings:  whether an image's copy of its spec has every setting, or only what was asked to be installed
# streams_packages:  whether packages go into layers in their archives' own order, as plan/recipes.py describes
# meets_needs:       whether it gets the Debian packages of needs.yaml, and the hook that gives any uid its caches
# changes:           what `lock --upgrade` tells whoever moves to it from the edition before
1:
  lock_format: 1
  package_order: [system, cuda, native, framework, large, bucket, conda command]
  variables: {LANG: C.UTF-8}
  records_addresses: true
  records_settings: false
  streams_packages: false
  meets_needs: false
2:
  lock_format: 2
  package_order: [cuda, native, framework, large, conda command, system, small cuda, bucket]
  variables: {LANG: C.UTF-8}
  records_addresses: false
  records_settings: true
  streams_packages: true
  meets_needs: true
  changes:
    - The lock names its edition. The image holds a copy of the lock, so its top layer and its digest change.
    - The image's copy of the spec holds no part of an address, and only the names in a source's `env`.
    - That copy has every setting, so that a cell that extends the image gets them, and its checks too.
    - Packages are packed in a faster way, and conda's records have each file's hash. So every package layer changes.
    - Debian lies above the large packages, so that nodes keep those when Debian is updated.
    - >-
      A uid with no home that it can write to gets private caches under /tmp. `pip install --user` goes to
      ~/.local/envkiln, and Python no longer reads ~/.local/lib unless PYTHONUSERBASE names it.
    - >-
      With the `determined` feature and PyTorch 2.6 or later, the image sets TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1, so that
      trials can resume. `torch.load` then runs any code that a checkpoint holds, as it did before 2.6.
