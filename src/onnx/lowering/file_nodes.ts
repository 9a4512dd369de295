/** Which of the file's nodes a node stands for, after the passes that merge some. */
import type {NodeProto} from 'onnx-buf';
import type {OnnxNode} from '../../api';

export interface Merging {
  /** Set on a node that a pass has made. */
  readonly merged?: readonly OnnxNode[];
}

export function fileNodesOf(nodes: readonly (NodeProto&Merging)[]): OnnxNode[] {
  return nodes.flatMap(({merged, name, opType}) => merged ?? Object.freeze({name, opType}));
}
