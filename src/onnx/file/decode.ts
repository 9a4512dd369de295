/** Parses a model file, and says what it is when it is not one. */
import {fromBinary} from '@bufbuild/protobuf';
import {type FunctionProto, type GraphProto, type ModelProto, ModelProtoSchema, type NodeProto, type OperatorSetIdProto} from 'onnx-buf';
import {check, checkSupported, within} from '../errors';

export interface ModelFile {
  readonly graph: GraphProto;
  readonly functions: readonly FunctionProto[];
  readonly opset: number;
  /** The name of the program that wrote it. */
  readonly producer: string;
}

export const SNIFFED_BYTES = 256;
export const READ_OPTIONS = {readUnknownFields: false};

/** What a failed download leaves in a file's place. No weights start like these. */
const STAND_INS: readonly (readonly [RegExp, string])[] = [
  [/^\s*<(!doctype|html|head|body|\?xml|!--)/i, 'an HTML page, such as a server\'s error page. Check the address'],
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer. Fetch the real file with `git lfs pull`'],
];

const OTHER_FORMATS: readonly (readonly [RegExp, string])[] = [
  [/^\s*\{\s*"/, 'JSON'],
  [/^PK/, 'a zip archive, such as a PyTorch checkpoint'],
  [/^.{1,4}TFL3/s, 'a TensorFlow Lite model'],
];

function startOf(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes.subarray(0, SNIFFED_BYTES));
}

export function isOrtFormat(bytes: Uint8Array): boolean {
  return /^.{1,4}ORTM/s.test(startOf(bytes));
}

function refuseAnyOf(kinds: typeof STAND_INS, bytes: Uint8Array): void {
  const start = startOf(bytes);
  for (const [pattern, kind] of kinds) check(!pattern.test(start), () => `the file is ${kind}`);
}

export function refuseStandIn(bytes: Uint8Array): void {
  refuseAnyOf(STAND_INS, bytes);
}

function isDefaultDomain(domain: string): boolean {
  return domain === '' || domain === 'ai.onnx';
}

/** An operator of another domain is named with it, as in `com.microsoft.FastGelu`. */
export function operatorName({domain, opType}: Pick<NodeProto, 'domain'|'opType'>): string {
  return isDefaultDomain(domain) ? opType : `${domain}.${opType}`;
}

export function standardOpsetIn(imports: readonly OperatorSetIdProto[]): number|undefined {
  const standard = imports.find(({domain}) => isDefaultDomain(domain));
  return standard && Number(standard.version);
}

/** `start` has the file's first `SNIFFED_BYTES`. */
export function refuseOtherFormats(start: Uint8Array): void {
  check(start.length > 0, () => 'the file is empty');
  checkSupported(!isOrtFormat(start), () => 'the file is in ONNX Runtime\'s own .ort format');
  refuseAnyOf([...STAND_INS, ...OTHER_FORMATS], start);
  check(start[0] !== 0x1f || start[1] !== 0x8b, () => 'the file is compressed with gzip');
}

export function describeDamage(size: number|null): string {
  return `the file${size === null ? '' : ` of ${size} bytes`} is truncated, damaged or not ONNX`;
}

export function modelFileOf({graph, functions, opsetImport, producerName}: ModelProto, size: number|null): ModelFile {
  const damaged = describeDamage(size);
  check(graph !== undefined, () => `${damaged}: it has no graph`);
  check(opsetImport.length > 0, () => `${damaged}: it names no opset`);
  const opset = standardOpsetIn(opsetImport);
  check(opset !== undefined || !graph.node.some(({domain}) => isDefaultDomain(domain)), () => `${damaged}: it names no standard opset`);
  return {graph, functions, opset: opset ?? 0, producer: producerName};
}

export function decodeModel(bytes: Uint8Array): ModelFile {
  refuseOtherFormats(bytes);
  return modelFileOf(within(describeDamage(bytes.length), () => fromBinary(ModelProtoSchema, bytes, READ_OPTIONS)), bytes.length);
}
