/** What MoveNet can watch. A source has an `image` to draw, its `size()`, and for the camera `close()` and `throwIfEnded()`. */
import {fetchFile} from '../../bench/fetch_file.js';
import {element} from './dom.js';

const CAMERA_FAULTS = {
  NotAllowedError: 'The camera was refused. Allow it for this page in the browser, and try again.',
  NotFoundError: 'There is no camera.',
  NotReadableError: 'The camera could not be opened. Another program may be using it.',
};

/** Leaves out the dark edge of the sheet that the sample was cut from. */
const SAMPLE_CROP = [0, 3, 155, 155];

export async function openPicture(blob, crop = []) {
  const image = await createImageBitmap(blob, ...crop).catch(() => {
    throw new Error(`${blob.name ?? 'The sample'} is not a picture that this browser can read.`);
  });
  return {image, size: () => [image.width, image.height]};
}

export async function openSample() {
  return openPicture(await (await fetchFile('figure.jpg')).blob(), SAMPLE_CROP);
}

export async function openCamera() {
  if (!isSecureContext) throw new Error('Browsers offer the camera only to pages from https or localhost.');
  const stream = await navigator.mediaDevices.getUserMedia({video: {facingMode: 'user'}}).catch(error => {
    throw new Error(CAMERA_FAULTS[error.name] ?? `The camera did not start: ${error.message}`);
  });
  const close = () => stream.getTracks().forEach(track => track.stop());
  const image = element('video', {srcObject: stream, muted: true, playsInline: true});
  await image.play().catch(error => {
    close();
    throw error;
  });
  const throwIfEnded = () => {
    if (!stream.active) throw new Error('The camera stopped. It may have been unplugged, or its permission taken back.');
  };
  return {image, size: () => [image.videoWidth, image.videoHeight], isMirrored: true, close, throwIfEnded};
}
