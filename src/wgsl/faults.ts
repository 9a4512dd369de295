/**
 * How a shader reports bad data, such as an index out of range. An assertion is an elementwise op that passes a value on and tests
 * another. Each assertion of a dispatch has a record in the fault buffer: a flag, then the first bad number and the ends of its range.
 */

export const FAULT_RECORD_WORDS = 4;

/** The name of an assertion's number of elements among the uniforms. It is no identifier, so no uniform of a program's has it. */
export const ASSERTED_SIZE = '#size';

/** The last binding of a shader that has assertions. */
export const FAULT_BUFFER = `var<storage, read_write> faultRecords: array<atomic<i32>>;
fn raiseFault(record: i32, found: i32, least: i32, most: i32) {
  let at = record * ${FAULT_RECORD_WORDS};
  if (atomicExchange(&faultRecords[at], 1) != 0) { return; }
  atomicStore(&faultRecords[at + 1], found);
  atomicStore(&faultRecords[at + 2], least);
  atomicStore(&faultRecords[at + 3], most);
}`;

/** A thread that takes four elements may pass the end of a value, where the buffers hold anything. */
export function assertionBody(condition: string): string {
  return `if ((u32(index) < u32(size)) & (${condition})) { raiseFault(record, i32(b), i32(c), i32(d)); } return a;`;
}
