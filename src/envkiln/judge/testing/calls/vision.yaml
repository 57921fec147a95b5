# Images, video and meshes.
pillow:
  does: draws a text, and writes and reads PNG and JPEG
  script: |
    from PIL import Image, ImageDraw
    image = Image.new("RGB", (32, 32))
    ImageDraw.Draw(image).text((2, 2), "cat")
    for name in ("a.png", "a.jpg"):
        image.resize((16, 16)).save(name)
        assert Image.open(name).getbbox()
opencv:
  when: [opencv-python-headless, opencv-python, opencv-contrib-python, opencv-contrib-python-headless]
  does: writes and reads an image, and finds its edges
  script: |
    import cv2
    import numpy as np
    image = cv2.rectangle(np.zeros((16, 16, 3), "uint8"), (4, 4), (11, 11), (255, 255, 255), -1)
    cv2.imwrite("a.png", image)
    gray = cv2.cvtColor(cv2.imread("a.png"), cv2.COLOR_BGR2GRAY)
    assert cv2.countNonZero(gray) == 64 and cv2.Canny(cv2.resize(gray, (32, 32)), 50, 150).any()
scikit-image:
  does: reads, resizes and labels an image
  script: |
    import numpy as np
    from skimage import filters, io, measure, transform
    image = np.zeros((16, 16), "uint8")
    image[2:6, 2:6] = image[10:14, 10:14] = 255
    io.imsave("a.png", image)
    image = transform.resize(io.imread("a.png"), (32, 32))
    assert len(measure.regionprops(measure.label(image > filters.threshold_otsu(image)))) == 2
imageio:
  does: writes an image and reads it back
  script: |
    import imageio
    import numpy as np
    api = getattr(imageio, "v2", imageio)
    api.imwrite("a.png", np.eye(4, dtype="uint8"))
    assert api.imread("a.png").sum() == 4
imageio-ffmpeg:
  does: writes a video and counts its frames
  script: |
    import imageio_ffmpeg
    writer = imageio_ffmpeg.write_frames("a.mp4", (16, 16), codec="mpeg4")
    for frame in (None, bytes(768), bytes(768)):
        writer.send(frame)
    writer.close()
    assert len(list(imageio_ffmpeg.read_frames("a.mp4"))) == 3
tifffile:
  does: writes a stack of images and reads it back
  script: |
    import numpy as np
    import tifffile
    tifffile.imwrite("a.tif", np.ones((2, 8, 8), "uint16"))
    assert tifffile.imread("a.tif").sum() == 128
av:
  does: encodes a video and decodes it
  script: |
    import av
    with av.open("a.mp4", "w") as video:
        stream = video.add_stream("mpeg4", rate=10)
        stream.width = stream.height = 32
        for frame in (av.VideoFrame(32, 32, "yuv420p"), av.VideoFrame(32, 32, "yuv420p"), None):
            for packet in stream.encode(frame):
                video.mux(packet)
    with av.open("a.mp4") as video:
        assert [frame.width for frame in video.decode(video=0)] == [32, 32]
moviepy:
  does: writes a video and reads a frame of it
  script: |
    from moviepy.video.io.VideoFileClip import VideoFileClip
    from moviepy.video.VideoClip import ColorClip
    ColorClip((16, 16), color=(255, 0, 0), duration=1).write_videofile("a.mp4", fps=4, codec="mpeg4", logger=None)
    with VideoFileClip("a.mp4") as clip:
        assert clip.get_frame(0)[8, 8, 0] > 200
ffmpeg-python:
  does: makes a video with ffmpeg and probes it
  script: |
    import ffmpeg
    ffmpeg.input("color=size=16x16:duration=0.2", f="lavfi").output("a.avi").run()
    assert ffmpeg.probe("a.avi")["streams"][0]["width"] == 16
albumentations:
  does: augments an image
  env: {NO_ALBUMENTATIONS_UPDATE: "1"}
  script: |
    import albumentations as A
    import numpy as np
    steps = A.Compose([A.Resize(8, 8), A.HorizontalFlip(p=1), A.RandomBrightnessContrast(p=1), A.Normalize()])
    assert steps(image=np.ones((16, 16, 3), "uint8"))["image"].shape == (8, 8, 3)
imgaug:
  does: augments an image
  script: |
    import imgaug.augmenters as iaa
    import numpy as np
    assert iaa.Sequential([iaa.Fliplr(1), iaa.Add(1)])(image=np.eye(4, dtype="uint8"))[0, 3] == 2
pycocotools:
  does: encodes a mask and measures it
  script: |
    import numpy as np
    from pycocotools import mask
    from pycocotools.cocoeval import Params
    assert mask.area(mask.encode(np.asfortranarray(np.eye(4, dtype="uint8")))) == 4
    assert len(Params("bbox").iouThrs) == 10
supervision:
  when: supervision>=0.6
  does: suppresses overlapping detections
  script: |
    import numpy as np
    import supervision
    boxes = np.array([[0.0, 0, 9, 9], [0.0, 0, 9, 8]])
    found = supervision.Detections(xyxy=boxes, confidence=np.array([0.9, 0.5]), class_id=np.array([0, 0]))
    assert len(found.with_nms(0.5)) == 1
imagehash:
  does: hashes an image
  script: |
    import imagehash
    from PIL import Image
    image = Image.linear_gradient("L")
    assert imagehash.dhash(image) - imagehash.dhash(image.rotate(90)) > 9
    assert imagehash.phash(image).hash.shape == (8, 8)
pytesseract:
  does: reads a word with Tesseract
  script: |
    import pytesseract
    from PIL import Image, ImageDraw
    image = Image.new("L", (70, 30), 255)
    ImageDraw.Draw(image).text((9, 9), "HELLO", fill=0)
    assert pytesseract.image_to_string(image.resize((280, 120)), config="--psm 7").strip()
pyzbar:
  does: scans an image for bar codes
  script: |
    from pyzbar.pyzbar import decode
    # These are the bars of the EAN-8 code 00000000.
    bars = "0" * 9 + "101" + "0001101" * 4 + "01010" + "1110010" * 4 + "101" + "0" * 9
    row = bytes(0 if bar == "1" else 255 for bar in bars for _ in range(3))
    assert decode((row * 20, len(row), 20))[0].data == b"00000000"
cairosvg:
  does: renders an SVG
  script: |
    import cairosvg
    assert cairosvg.svg2png(b'<svg width="8" height="8"><rect width="4" height="4"/></svg>').startswith(b"\x89PNG")
pygame:
  when: [pygame, pygame-ce]
  does: draws in a window that is not shown
  env: {SDL_VIDEODRIVER: dummy, SDL_AUDIODRIVER: dummy}
  script: |
    import pygame
    pygame.display.init()
    screen = pygame.display.set_mode((8, 8), depth=32)
    pygame.draw.rect(screen, (255, 0, 0), (0, 0, 4, 4))
    assert screen.get_at((1, 1))[:3] == (255, 0, 0)
trimesh:
  does: writes a mesh, reads it back and measures it
  script: |
    import trimesh
    trimesh.creation.box((1, 2, 3)).export("a.stl")
    mesh = trimesh.load("a.stl")
    assert abs(mesh.volume - 6) < 1e-6 and mesh.extents.tolist() == [1, 2, 3]
pydicom:
  when: pydicom>=2
  does: writes a data set and reads it back
  script: |
    import pydicom
    data = pydicom.Dataset()
    data.PatientID = "7"
    data.is_little_endian = data.is_implicit_VR = True
    data.save_as("a.dcm")
    assert pydicom.dcmread("a.dcm", force=True).PatientID == "7"
nibabel:
  does: writes a volume and reads it back
  script: |
    import nibabel
    import numpy as np
    nibabel.save(nibabel.Nifti1Image(np.ones((2, 2, 2), "float32"), np.eye(4)), "a.nii.gz")
    assert nibabel.load("a.nii.gz").get_fdata().sum() == 8
simpleitk:
  with: numpy
  does: smooths a volume, writes it and reads it back
  script: |
    import numpy as np
    import SimpleITK as sitk
    sitk.WriteImage(sitk.Median(sitk.GetImageFromArray(np.ones((4, 4, 4), "float32"))), "a.nrrd")
    assert sitk.GetArrayFromImage(sitk.ReadImage("a.nrrd")).sum() == 64
