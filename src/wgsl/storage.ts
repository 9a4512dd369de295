/**
 * How a value's elements lie in its buffer, which is apart from its dtype. Only accessors know it: a program loads and stores f32.
 * A format narrower than a word packs each quad of floats into two words, so it is written by whole quads only.
 */
import {roundUp} from '../arithmetic';

export type StorageFormat = 'word'|'half';

/** The library's functions from a quad to its two words, and back. */
export const QUAD_CODECS: Readonly<Record<StorageFormat, {readonly pack: string, readonly unpack: string}|null>> = {
  word: null,
  half: {pack: 'packHalves', unpack: 'unpackHalves'},
};

/** For the signatures of plans. */
export const FORMAT_CODES: Readonly<Record<StorageFormat, number>> = {word: 0, half: 1};

export function storedBytes({size, format}: {readonly size: number, readonly format: StorageFormat}): number {
  return format === 'word' ? size * 4 : roundUp(size, 4) * 2;
}
