/** Times a chat: two prompts with their answers, a long prompt that comes back, and then prompts of other lengths that come back. */
import {profiled} from '../../profiling.js';
import {mean, median} from '../../timing.js';
import {sample} from '../samples.js';
import {Text} from '../worker/decoder.js';
import {PASSES} from './calls.js';

const SAMPLES_OF_PROMPT = 2 ** 14;
const LONG_REPEATS = 4;

export async function measureChat(page, {prompts, tokens, longPrompt, longRepeats = LONG_REPEATS, laterPrompts, headSize}, {shapes}) {
  const model = await page.load();
  const [times, samples] = [{}, {}];
  let [texts, earlyShaders] = [0, undefined];
  /** Each length starts a text of its own. Only the last is answered, if `answer` names a part for that. */
  const ask = async (part, lengths, answer) => {
    let text;
    [times[part], samples[part]] = [[], []];
    await profiled(part, async () => {
      for (const length of lengths) {
        text?.dispose();
        text = new Text(model, texts++, {shapes, headSize});
        const {ms, logits} = await text.extend(length);
        earlyShaders ??= page.counted().shaders;
        times[part].push(ms);
        samples[part].push(sample(logits(), SAMPLES_OF_PROMPT));
      }
    });
    if (answer !== undefined) ({times: times[answer], samples: samples[answer]} = await profiled(answer, () => text.generate(tokens)));
    text.dispose();
    return median(times[part]);
  };

  const firstMs = await ask('first prompt', [prompts[0]], 'first answer');
  const secondPromptMs = await ask('second prompt', [prompts[1]], 'second answer');
  const firstLongMs = await ask('first long prompt', [longPrompt]);
  const longMs = await ask('long prompts', Array(longRepeats).fill(longPrompt));
  const passes = [];
  for (const part of PASSES) passes.push(await ask(part, laterPrompts));
  return {
    firstMs, firstAnswerMs: mean(times['first answer']), secondPromptMs, secondAnswerMs: median(times['second answer']),
    firstLongMs, longMs, newMs: passes[0], repeatedMs: passes.at(-1), ...page.counted(), earlyShaders, times, samples,
  };
}
