/** Cumulative sums and products along any axis. A long axis is cut into chunks, whose totals are scanned first. */
import {ceilDiv, product} from '../../arithmetic';
import type {Graph} from '../../graph/graph';
import {deviceDType, type Operand, runProgram} from '../../graph/operand';
import {ScanColumnsProgram} from '../../programs/scan_columns';
import type {ScanPass} from '../../programs/scan_pass';
import {ScanRowsProgram} from '../../programs/scan_rows';
import {columnScanLayout, LONGEST_SERIAL_ROW, rowScanLayout} from '../../tuning/scan_defaults';
import {fill, reshape} from './views';

function resultDType(x: Operand): 'float32'|'int32' {
  return deviceDType(x) === 'float32' ? 'float32' : 'int32';
}

/** `axis` is not negative. */
export function scan(graph: Graph, x: Operand, operator: 'sum'|'product', axis: number, exclusive = false, reverse = false): Operand {
  if (x.value.size === 0) return fill(graph, x.shape, 0, resultDType(x));
  const [outer, inner] = [product(x.shape.slice(0, axis)), product(x.shape.slice(axis + 1))];
  const pass = {operator, exclusive, reverse, scansTotals: false, writesTotals: false};
  return reshape(scanMiddle(graph, x, pass, outer, x.shape[axis] ?? 1, inner), x.shape);
}

function scanMiddle(graph: Graph, x: Operand, wanted: ScanPass, outer: number, length: number, inner: number): Operand {
  const dtype = resultDType(x);
  const layout = inner === 1 && length > LONGEST_SERIAL_ROW ? rowScanLayout(outer, length, graph.profile) :
                                                              columnScanLayout(outer, length, inner, graph.profile);
  const isSplit = layout.chunkLength < length;
  const mayOverflow = wanted.operator === 'product' && dtype === 'float32' && (isSplit || 'lanes' in layout);
  const pass: ScanPass = mayOverflow ? {...wanted, operator: 'scaledProduct'} : wanted;
  const run = (each: ScanPass, inputs: readonly Operand[]): Operand =>
      runProgram(graph, 'lanes' in layout ? new ScanRowsProgram(layout, each) : new ScanColumnsProgram(layout, each), inputs, dtype);
  if (!isSplit) return run(pass, [x]);
  const totals = run({...pass, writesTotals: true}, [x]);
  const carryPass = {...pass, exclusive: true, reverse: false, scansTotals: true};
  return run(pass, [x, scanMiddle(graph, totals, carryPass, outer, ceilDiv(length, layout.chunkLength), inner)]);
}
