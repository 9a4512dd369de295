/** What the programs of layers with a state share. */

/** What a node of such a layer is for. With 'both', the state is its program's second result. Only a rewrite asks for that. */
export type Given = 'outputs'|'state'|'both';

export interface Carrying<Layer> {
  readonly layer: Layer;
  readonly batch: number;
  readonly tokens: number;
  readonly gives: Given;
}

export function stateStoreOf(gives: Given): string {
  return gives === 'both' ? 'storeSecond' : 'store';
}
