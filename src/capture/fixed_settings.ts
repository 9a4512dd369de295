/** Refuses a function that sets a learning rate or `trainable`. A replay would neither set it again nor see that it should differ. */
import {engine, type Optimizer, type Variable} from '@tensorflow/tfjs-core';
import {interceptWrites, observeTraining} from '../backend/patches';
import {type Call, Refusal} from './trace';

const SETTINGS = ['learningRate', 'beta1', 'beta2', 'decay', 'epsilon', 'momentum', 'rho'];

/**
 * An optimizer is guarded from its first use on, so what the function sets before that shows only in its second run. `trainable` is
 * guarded from the second run on, because a Sequential sets it as it builds itself for its first call.
 */
export function withFixedSettings(call: Call): Call {
  const optimizers = new Set<Optimizer>();
  let wereTrainable: (readonly [Variable, boolean])[]|null = null;
  const run: Call['run'] = inputs => {
    const undoings: (() => void)[] = [];
    // Kept in case the function catches it.
    let refusal = null as Refusal|null;
    const guard = (object: object, name: string, advice: string): void => void undoings.push(interceptWrites(object, name, () => {
      throw refusal = new Refusal(`it sets ${name}, and a replay would not. ${advice}`);
    }));
    const guardOptimizer = (optimizer: Optimizer): void => {
      optimizers.add(optimizer);
      for (const name of SETTINGS) guard(optimizer, name, 'Set it before the call, also where it follows the optimizer\'s iterations');
    };
    optimizers.forEach(guardOptimizer);
    const variables = Object.values(engine().state.registeredVariables);
    if (wereTrainable === null) wereTrainable = variables.map(variable => [variable, variable.trainable]);
    else variables.forEach(variable => guard(variable, 'trainable', 'Set it before the call, or give minimize a list of variables'));
    undoings.push(observeTraining({optimizerUsed: optimizer => optimizers.has(optimizer) || guardOptimizer(optimizer)}));
    try {
      const result = call.run(inputs);
      if (refusal !== null) throw refusal;
      return result;
    } finally {
      for (const undo of undoings) undo();
      if (refusal !== null) wereTrainable.forEach(([variable, trainable]) => variable.trainable = trainable);
    }
  };
  return {...call, run};
}
