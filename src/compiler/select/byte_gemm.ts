/** The program for a large product of 8-bit integers. */
import {ByteGemmProgram, type ByteOperands} from '../../programs/gemm/bytes/gemm';
import {defaultByteConfig, generalByteConfig, tunableByteGemm} from '../../tuning/byte_gemm';
import {changesOf, problemOf, type Product, runProduct} from './products';
import type {Selection} from './selection';

export interface IntegerProduct {
  readonly product: Product;
  readonly operands: ByteOperands;
  /** Whether it is for the plan that a model's load waits for, and that serves every size. */
  readonly isGeneral: boolean;
}

export function byteGemm(selection: Selection, {product, operands, isGeneral}: IntegerProduct): void {
  const {profile} = selection;
  const {ragged, config} = selection.variant(() => {
    const exact = problemOf(product);
    const changes = changesOf(selection, exact);
    return {
      ragged: selection.isSymbolic ? changes : null,
      config: isGeneral ? generalByteConfig(exact, profile) :
                          selection.tuned(tunableByteGemm(exact, profile)) ?? defaultByteConfig(exact, profile),
    };
  });
  runProduct(selection, new ByteGemmProgram(problemOf(product, ragged), config, operands), config.splits);
}
