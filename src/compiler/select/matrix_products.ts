/** The programs for products and attention on subgroup matrices. */
import type {Attention} from '../../programs/attention/attention';
import {MatrixAttentionProgram} from '../../programs/attention/on_matrices';
import {InPlaceGemmProgram} from '../../programs/gemm/half/in_place';
import type {Unpacking} from '../../programs/packed/unpack';
import {matrixConfig} from '../../tuning/matrices';
import {matrixAttentionConfig} from '../../tuning/matrix_attention';
import {runAndMerge} from './attention';
import {changesOf, problemOf, type Product, runProduct} from './products';
import {type Selection, sizeClassOf} from './selection';

export interface MatrixProduct {
  readonly product: Product;
  /** Set where the right operand is read from its words. */
  readonly weight: Unpacking|null;
}

export function matrixGemm(selection: Selection, {product, weight}: MatrixProduct): void {
  const {profile} = selection;
  const {ragged, config} = selection.anyVariant(`matrices ${product.name}`, () => {
    const exact = problemOf(product);
    const {batches, rows, columns, depth} = changesOf(selection, exact);
    const classOf = (size: number, changes: boolean): number => changes && !selection.isSymbolic ? sizeClassOf(size) : size;
    const sizes = {
      batches: classOf(exact.batches, batches), rows: classOf(exact.rows, rows), columns: classOf(exact.columns, columns),
      depth: classOf(exact.depth, depth), a: exact.a, b: exact.b,
    };
    return {ragged: product.name === 'matMul' ? {batches, rows, columns, depth} : null, config: matrixConfig(sizes, weight, profile)};
  });
  runProduct(selection, new InPlaceGemmProgram(problemOf(product, ragged), config, weight), config.splits);
}

export function attendOnMatrices(selection: Selection, attention: Attention, inputs: Selection['inputs']): void {
  const {queries, keys, headSize, valueSize} = attention;
  const config = selection.anyVariant(`matrices attention ${headSize} ${valueSize}`, () => {
    const [queriesChange, keysChange] = [queries, keys].map(size => selection.changes(size));
    const count = queriesChange && !selection.isSymbolic ? sizeClassOf(queries) : queries;
    return matrixAttentionConfig(attention, count, keysChange, selection.profile);
  }, other => keys % other.width === 0);
  runAndMerge(selection, new MatrixAttentionProgram(attention, config), attention, inputs);
}
