/** Notices what a failed download leaves in a file's place. */
import {refuseStandIn, SNIFFED_BYTES} from '../../../src/onnx/file/decode.ts';
import {causeOf} from './causes.js';
import {weightsError} from './weight_files.js';

export async function refuseBadDownload(file) {
  refuseStandIn(new Uint8Array(await file.slice(0, SNIFFED_BYTES).arrayBuffer()));
}

/** Also refuses any size that `checkSize` throws for, and blames the weight file. */
export async function refuseBadWeights(each, checkSize) {
  try {
    await refuseBadDownload(each.file);
    checkSize?.(each.file.size);
  } catch (error) {
    throw weightsError(`${each.path}: ${causeOf(error)}`, [each]);
  }
}
