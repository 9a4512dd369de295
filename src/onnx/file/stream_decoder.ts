/**
 * Decodes a model as its file is read. The library decodes each run of small fields. A large message is entered and read in the same
 * way, so that the bytes of a large tensor can be passed on piece by piece.
 */
import {create, type DescField, type DescMessage, mergeFromBinary, type Message} from '@bufbuild/protobuf';
import {BinaryReader, WireType} from '@bufbuild/protobuf/wire';
import {ModelProtoSchema, SparseTensorProtoSchema, type TensorProto, TensorProto_DataType as Code, TensorProtoSchema} from 'onnx-buf';
import {check, within} from '../errors';
import {describeDamage, type ModelFile, modelFileOf, READ_OPTIONS, refuseOtherFormats, SNIFFED_BYTES} from './decode';
import {type Cursor, NO_BYTES} from './open_file';
import {canStream, type StreamedProto} from './tensor_data';
import {goesToGpu, MOST_SMALL_BYTES, type Sink, type SinkFor, sinkInto} from './weight_stream';

/** A tag and the longest number. */
const MOST_HEADER_BYTES = 15;
/** The library's own limit. */
const MOST_NESTED_MESSAGES = 100;

interface Header {
  readonly number: number;
  /** Of all but the contents of a field that states its length, and of those. */
  readonly bytes: number;
  readonly length: number;
}

function readHeader(reader: BinaryReader): Header {
  const start = reader.pos;
  const [number, type] = reader.tag();
  const length = type === WireType.LengthDelimited ? reader.uint32() : (reader.skip(type, number), 0);
  return {number, bytes: reader.pos - start, length};
}

/** The length of the small fields that are whole at the start of `window`. */
function smallFieldsIn(window: Uint8Array): number {
  const reader = new BinaryReader(window);
  let end = 0;
  do {
    const {length} = readHeader(reader);
    if (length > MOST_SMALL_BYTES || reader.pos + length > window.length) break;
    end = reader.pos += length;
  } while (end + MOST_HEADER_BYTES <= window.length);
  return end;
}

/** A packed list of floats has the same bytes as raw data. */
function holdsElements(field: DescField|undefined, tensor: TensorProto, length: number): boolean {
  const {rawData, floatData} = TensorProtoSchema.field;
  return field === rawData || (field === floatData && tensor.dataType === Code.FLOAT && canStream(tensor, length) &&
      tensor.rawData.length + tensor.floatData.length === 0);
}

class StreamDecoder {
  constructor(private readonly cursor: Cursor, private readonly sinkFor: SinkFor) {}

  /** Merges the fields up to `end` into the message. */
  async read(schema: DescMessage, message: Message, end: number, depth: number): Promise<void> {
    const [{cursor}, tensor] = [this, message as TensorProto];
    let elements = NO_BYTES;
    this.check(depth < MOST_NESTED_MESSAGES, 'its messages are nested too deeply');
    while (cursor.position < end) {
      const window = (await cursor.peek(MOST_HEADER_BYTES)).subarray(0, end - cursor.position);
      if (window.length === 0) return this.check(end === Infinity, 'premature EOF');
      const small = this.decoding(() => smallFieldsIn(window));
      if (small === 0) {
        await this.readLargeField(schema, message, readHeader(new BinaryReader(window)), end, depth);
        if (schema === TensorProtoSchema) elements = tensor.rawData.length > 0 ? tensor.rawData : elements;
      } else {
        // A copy, as the message keeps views of it.
        this.decoding(() => mergeFromBinary(schema, message, new Uint8Array(window.subarray(0, small)), READ_OPTIONS));
        cursor.skip(small);
      }
    }
    // Some writers follow a list of floats with empty raw data.
    if (elements.length > 0 && tensor.rawData.length === 0) tensor.rawData = elements;
  }

  private async readLargeField(schema: DescMessage, message: Message, header: Header, end: number, depth: number): Promise<void> {
    const [{cursor}, {number, bytes, length}] = [this, header];
    this.check(cursor.position + bytes + length <= Math.min(end, cursor.file.size ?? end), 'premature EOF');
    const field = schema.fields.find(each => each.number === number);
    if (field?.message !== undefined && field.oneof === undefined) {
      const fields = message as unknown as Record<string, Message|Message[]|undefined>;
      const present = fields[field.localName];
      const child = Array.isArray(present) ? present[present.length] = create(field.message) :
                                             fields[field.localName] = present ?? create(field.message);
      if (schema === SparseTensorProtoSchema) (child as StreamedProto).isForHost = true;
      cursor.skip(bytes);
      await this.read(field.message, child, cursor.position + length, depth + 1);
    } else if (holdsElements(field, message as TensorProto, length)) {
      cursor.skip(bytes);
      await this.readElements(message as TensorProto, length);
    } else {
      const whole = this.decoding(() => new Uint8Array(bytes + length));
      await this.pass(whole.length, sinkInto(whole));
      this.decoding(() => mergeFromBinary(schema, message, whole, READ_OPTIONS));
    }
  }

  /** On a disk, weights are left for later, so that the whole graph is known before they are read. */
  private async readElements(tensor: StreamedProto, length: number): Promise<void> {
    const {cursor} = this;
    if (!cursor.file.isOnDisk || !goesToGpu(tensor, length)) return this.pass(length, await this.sinkFor(tensor, length));
    tensor.rawData = NO_BYTES;
    tensor.skipped = {offset: cursor.position, length};
    cursor.skip(length);
  }

  private async pass(length: number, write: Sink): Promise<void> {
    for (let rest = length; rest > 0;) {
      const piece = await this.cursor.next(rest);
      this.check(piece.length > 0, 'premature EOF');
      rest -= piece.length;
      await write(piece);
    }
  }

  private check(isSound: boolean, cause: string): void {
    check(isSound, () => `${describeDamage(this.cursor.file.size)}: ${cause}`);
  }

  private decoding<Result>(work: () => Result): Result {
    return within(describeDamage(this.cursor.file.size), work);
  }
}

export async function decodeStream(cursor: Cursor, sinkFor: SinkFor): Promise<ModelFile> {
  refuseOtherFormats(await cursor.peek(SNIFFED_BYTES));
  const model = create(ModelProtoSchema);
  await new StreamDecoder(cursor, sinkFor).read(ModelProtoSchema, model, Infinity, 0);
  return modelFileOf(model, cursor.file.size);
}
