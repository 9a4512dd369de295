/**
 * How a value's elements lie in its buffer, which is apart from its dtype. Only accessors know it: a program loads and stores f32.
 * A format narrower than a word packs each quad of floats into two words, so it is written by whole quads only.
 */
import {roundUp} from '../arithmetic';
import {type ScalarType, vectorType} from './syntax';

/** 'half' keeps every float16. 'halfOrBfloat' does not quite, and is quicker to load. Neither can overflow. */
export type StorageFormat = 'word'|'half'|'halfOrBfloat';

/** The library's functions from a quad to its two words, and back. */
export const QUAD_CODECS: Readonly<Record<StorageFormat, {readonly pack: string, readonly unpack: string}|null>> = {
  word: null,
  half: {pack: 'packHalves', unpack: 'unpackHalves'},
  halfOrBfloat: {pack: 'packHalvesOrBfloats', unpack: 'unpackHalvesOrBfloats'},
};

export function storedQuadType(format: StorageFormat, type: ScalarType): string {
  return QUAD_CODECS[format] === null ? vectorType(type, 4) : 'vec2<u32>';
}

/** WGSL for the elements of a stored quad. */
export function opened(format: StorageFormat, quad: string): string {
  const codec = QUAD_CODECS[format];
  return codec === null ? quad : `${codec.unpack}(${quad})`;
}

/** For the signatures of plans. */
export const FORMAT_CODES: Readonly<Record<StorageFormat, number>> = {word: 0, half: 1, halfOrBfloat: 2};

export function storedBytes({size, format}: {readonly size: number, readonly format: StorageFormat}): number {
  return format === 'word' ? size * 4 : roundUp(size, 4) * 2;
}
