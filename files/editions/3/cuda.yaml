# The oldest driver for each CUDA version. A toolkit that is not listed uses the entry of its major version.
lowest_drivers: {11: 450.80.02, 12: 525, 13: 580}

hardware:
  toolkits: {13.4: {sm: [75, 121], gcc: 16}, 13.5: {sm: [75, 121], gcc: 16}}
  sm_since: {107: 13.4}
  gpus:
    {A2: {sm: 86}, A16: {sm: 86}, RTX A4000: {sm: 86}, RTX 4000 Ada: {sm: 89}, RTX 5000 Ada: {sm: 89}, Rubin: {sm: 107},
     Vera Rubin: {sm: 107, cpu: arm64}, VR NVL72: {sm: 107, cpu: arm64}, VR200: {sm: 107, cpu: arm64},
     RTX PRO 4000: {sm: 120}, RTX PRO 5000: {sm: 120}}
  instances:
    {p6e-gb300*.*: {gpu: GB300}, p7-rubin.*: {gpu: Rubin}, p7-verarubin.*: {gpu: VR NVL72}, a5x-*: {gpu: VR NVL72}}
