/** Opens a model's files in a browser. */
import type {FileAccess} from '../load';
import {Download} from './download';

export const OVER_THE_NETWORK: FileAccess = {
  locate: address => new URL(new Request(address).url),
  open: async (url, onBytes) => new Download(url, onBytes),
};
