/**
 * What runs a known structure at a new size while its best shaders compile: the variants that earlier sizes had, or else its universal
 * shaders, which are slow but serve every size. Those compile while the application rests, so a loop of frames never pays for them.
 */
import {Chores} from '../chores';
import type {Plan} from '../runtime/plan';
import {unlessTooLarge} from './bind';
import type {Compiled} from './compiler';
import type {Loan} from './select';

/** For each structure: its first list, and the latest others that brought new shaders. */
const MOST_LENDERS = 4;
/** A large model's call is a few dozen structures. Those from before it were most likely its loading. */
const MOST_ANTICIPATED = 64;

/** What stand-ins need of the runtime. */
export interface ShaderStock {
  /** Whether nothing is awaited, queued or being compiled. */
  readonly isAtRest: boolean;
  readonly expectsOtherSizes: boolean;
  /** False once one of a plan's shaders is known not to compile. */
  canRun(plan: Plan): boolean;
  /** Whether a plan's shaders are compiled. Asking has them compiled in the background. */
  isCompiled(plan: Plan): boolean;
  /** How many of its dispatches would wait for a shader. Asking starts nothing. */
  countUncompiled(plan: Plan): number;
}

/** Does one piece of work at a time, the newest first, while the application and the runtime rest. */
export class RestingWork {
  private readonly waiting: (() => void)[] = [];
  private readonly chores = new Chores(chore => chore());

  constructor(private readonly stock: ShaderStock) {}

  noteCall(): void {
    if (this.waiting.length > 0) this.chores.noteCall();
  }

  add(work: () => void): void {
    if (!this.stock.expectsOtherSizes) return;
    if (this.waiting.push(work) > MOST_ANTICIPATED) this.waiting.shift();
    this.chores.noteCall();
    this.chores.addUnhurried(this.doNext);
  }

  clear(): void {
    this.waiting.length = 0;
    this.chores.clear();
  }

  private readonly doNext = (): void => {
    if (!this.stock.expectsOtherSizes) this.clear();
    // The rest starts only when a long wait for the GPU is over.
    if (this.stock.isAtRest) this.waiting.pop()?.();
    else this.noteCall();
    if (this.waiting.length > 0) this.chores.addUnhurried(this.doNext);
  };
}

interface Lender extends Loan {
  readonly plan: Plan;
}

function addTo(lenders: Lender[], lender: Lender): void {
  if (lenders.push(lender) > MOST_LENDERS) lenders.splice(1, 1);
}

/** Those of one structure. */
export class StandIns {
  private readonly lenders: Lender[] = [];
  private readonly universal: Lender[] = [];

  constructor(private readonly stock: ShaderStock, private readonly atRest: RestingWork) {}

  /** The plan that lacks the fewest shaders, if that is fewer than `best` does. `planWith` plans the same list with a loan. */
  interimFor(best: Compiled, planWith: (loan: Loan) => Plan): Plan|null {
    const {stock, lenders} = this;
    const missingOf = (plan: Plan|null): number => plan !== null && stock.canRun(plan) ? stock.countUncompiled(plan) : Infinity;
    const missing = missingOf(best.plan);
    let [interim, fewest]: [Plan|null, number] = [null, missing];
    for (const lender of missing === 0 ? [] : [...this.universal, ...lenders].reverse()) {
      if (stock.countUncompiled(lender.plan) === lender.plan.steps.length) continue;
      const plan = unlessTooLarge(() => planWith(lender));
      const count = missingOf(plan);
      if (count < fewest) [interim, fewest] = [plan, count];
      if (fewest === 0) break;
    }
    const own = {lender: best.rewritten, isUniversal: false, plan: best.plan};
    const isFirst = lenders.length === 0;
    // A list that had to wait may be of a kind that the universal shaders so far do not serve.
    if (isFirst || fewest > 0) this.atRest.add(() => this.compileUniversal({...own, isUniversal: true}, planWith));
    if (isFirst || missing > 0) addTo(lenders, own);
    return interim;
  }

  private compileUniversal(loan: Loan, planWith: (loan: Loan) => Plan): void {
    const plan = unlessTooLarge(() => planWith(loan));
    if (plan !== null && (!this.stock.isCompiled(plan) || this.universal.length === 0)) addTo(this.universal, {...loan, plan});
  }
}
