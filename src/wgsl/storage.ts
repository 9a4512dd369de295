/**
 * How a value's elements lie in its buffer, which is apart from its dtype. Only accessors know it: a program loads and stores f32 or i32.
 * A format narrower than a word packs each quad into one or two words, so it is written by whole quads only.
 */
import {roundUp} from '../arithmetic';
import {type ScalarType, vectorType} from './syntax';

/** For integers that are known to fit. */
export type ByteFormat = 'int8'|'uint8';

/** 'half' keeps every float16. 'halfOrBfloat' does not quite, and is quicker to load. Neither can overflow. */
export type StorageFormat = 'word'|'half'|'halfOrBfloat'|ByteFormat;

/** Names the library's functions from a quad to its words, and back. */
interface QuadCodec {
  readonly words: 1|2;
  readonly pack: string;
  readonly unpack: string;
  /** Unpacks only the element with a given index. */
  readonly pick?: string;
}

export const QUAD_CODECS: Readonly<Record<StorageFormat, QuadCodec|null>> = {
  word: null,
  half: {words: 2, pack: 'packHalves', unpack: 'unpackHalves'},
  halfOrBfloat: {words: 2, pack: 'packHalvesOrBfloats', unpack: 'unpackHalvesOrBfloats'},
  int8: {words: 1, pack: 'packLowBytes', unpack: 'unpackInt8s', pick: 'pickInt8'},
  uint8: {words: 1, pack: 'packLowBytes', unpack: 'unpackUint8s', pick: 'pickUint8'},
};

export function isByteFormat(format: StorageFormat): format is ByteFormat {
  return QUAD_CODECS[format]?.words === 1;
}

export function storedQuadType(format: StorageFormat, type: ScalarType): string {
  return format === 'word' ? vectorType(type, 4) : isByteFormat(format) ? 'u32' : 'vec2<u32>';
}

/** WGSL for the elements of a stored quad. */
export function opened(format: StorageFormat, quad: string): string {
  const codec = QUAD_CODECS[format];
  return codec === null ? quad : `${codec.unpack}(${quad})`;
}

/** WGSL for the element `index` of a value, from the stored quad that has it. */
export function picked(format: StorageFormat, quad: string, index: string): string {
  const pick = QUAD_CODECS[format]?.pick;
  return pick === undefined ? `${opened(format, quad)}[${index} & 3]` : `${pick}(${quad}, ${index})`;
}

/** For the signatures of plans. */
export const FORMAT_CODES: Readonly<Record<StorageFormat, number>> = {word: 0, half: 1, halfOrBfloat: 2, int8: 3, uint8: 4};

export function storedBytes({size, format}: {readonly size: number, readonly format: StorageFormat}): number {
  const codec = QUAD_CODECS[format];
  return codec === null ? size * 4 : roundUp(size, 4) * codec.words;
}
