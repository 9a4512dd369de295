/** Opens a model's files in a browser. */
import type {FileAccess} from '../load';
import {fetchBlob} from './fetch_blob';

export const OVER_THE_NETWORK: FileAccess = {locate: address => new URL(new Request(address).url), open: fetchBlob};
