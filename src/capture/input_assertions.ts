/**
 * A step that assigns variables would spoil them with a bad index. So an assertion on one of its inputs is tested on the host first,
 * where the input has a copy there, as it is outside a replay.
 */
import type {Operand} from '../graph/operand';
import type {NumericArray, Value} from '../graph/value';
import type {FaultMessage} from '../runtime/errors/verdicts';

export interface InputAssertion {
  /** The input's place among the arguments. */
  readonly input: number;
  readonly least: number;
  readonly most: number;
  readonly message: FaultMessage;
}

function isOp({operation}: Value, name: string): boolean {
  return operation?.kind === 'elementwise' && operation.name === name;
}

export function inputAssertionsIn(values: readonly Value[], inputs: readonly (Operand|null)[]): InputAssertion[] {
  return values.filter(value => isOp(value, 'Assert')).flatMap(({inputs: [, tested, ...scalars]}) => {
    const source = isOp(tested, 'ToInt') ? tested.inputs[0] : tested;
    const input = inputs.findIndex(data => data?.value === source);
    const [least, most] = scalars.map(({host}) => host?.[0] as number);
    return input < 0 ? [] : {input, least, most, message: scalars[2].faultMessage as FaultMessage};
  });
}

export function throwIfOutOfRange({least, most, message}: InputAssertion, {host}: Value): void {
  const found = (host as NumericArray|null)?.find(number => Math.trunc(number) < least || Math.trunc(number) > most);
  if (found !== undefined) throw new Error(message(Math.trunc(found), least, most));
}
