/**
 * Writes host data to buffers. In Chromium the bytes are copied twice, here and in its GPU process. So they go in pieces
 * that are each submitted at once: that process copies one while this one copies the next, or issues the model.
 */
import {IS_CHROMIUM} from '../device/browsers';
import type {Commands} from '../device/commands';
import {NO_CHECKS} from '../errors/checks';
import {catchGpuErrors} from '../errors/scopes';
import type {DeviceBuffer} from '../memory/device_buffer';
import {STAGED_BYTES, UploadStaging} from './upload_staging';

/** Elsewhere the only limit is that a write needs staging memory of its size in one piece. */
const PIECE_BYTES = IS_CHROMIUM ? 256 * 2 ** 10 : 64 * 2 ** 20;
/** Weights are so many bytes that the submits count for more than a quick start. From 4 MiB on, Chromium takes new shared memory. */
const WEIGHT_PIECE_BYTES = Math.max(PIECE_BYTES, 2 * 2 ** 20);
/** Smaller writes are made just before the work that needs them, and go with it. */
const MOST_BYTES_UNSENT = 64 * 2 ** 10;

export class Uploader {
  private readonly staging: UploadStaging;

  constructor(private readonly device: GPUDevice, private readonly commands: Commands) {
    this.staging = new UploadStaging(device, commands);
  }

  /** It comes after every command so far, and is done with `values` when it returns. */
  write(buffer: DeviceBuffer, values: ArrayBufferView): void {
    if (buffer.failure !== null) return;
    const bytes = new Uint8Array(values.buffer as ArrayBuffer, values.byteOffset, values.byteLength);
    // Only a frame's input goes to a buffer that has been used before.
    const isWorthStaging = IS_CHROMIUM && bytes.length >= STAGED_BYTES && buffer.isTouched && buffer.isSound;
    this.commands.submit();
    const staged = isWorthStaging ? this.staging.write(buffer.gpuBuffer, bytes) : 0;
    this.writeAt(buffer, bytes.subarray(staged), staged, PIECE_BYTES);
  }

  /** The same for a part of a weight, and with no staging buffers of its own. */
  writeAt(buffer: DeviceBuffer, bytes: Uint8Array, start: number, pieceBytes = WEIGHT_PIECE_BYTES): void {
    if (buffer.failure !== null) return;
    this.commands.submit();
    const {queue} = this.device;
    const writePieces = (): void => {
      for (let offset = 0; offset < bytes.length; offset += pieceBytes) {
        queue.writeBuffer(buffer.gpuBuffer, start + offset, bytes.subarray(offset, offset + pieceBytes) as Uint8Array<ArrayBuffer>);
        if (IS_CHROMIUM && start + bytes.length > MOST_BYTES_UNSENT) queue.submit([]);
      }
    };
    buffer.checks = NO_CHECKS;
    buffer.isTouched = true;
    // If the allocation failed, that is the error to report.
    if (buffer.allocating === null) writePieces();
    else void catchGpuErrors(this.device, writePieces, ['validation']);
  }

  freeStaging(): void {
    this.staging.free();
  }
}
