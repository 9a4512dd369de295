/** The messages so far, and the model's cache of them, so that a turn computes only what is new. */
export class Conversation {
  messages = [];
  /** The tokens of the last turn's prompt and answer. The cache has all but the last. */
  tokens = [];

  constructor(transformers, {model, tokenizer}) {
    Object.assign(this, {transformers, model, tokenizer, cache: new transformers.DynamicCache()});
  }

  async answer(content, mostTokens, onText) {
    const {transformers: {DynamicCache, TextStreamer}, model, tokenizer, messages} = this;
    messages.push({role: 'user', content});
    const inputs = tokenizer.apply_chat_template(messages, {add_generation_prompt: true, return_dict: true});
    const prompt = inputs.input_ids.data;
    // An answer's text may split into other tokens than those that the model chose.
    if (this.tokens.some((token, i) => token !== prompt[i])) {
      await this.cache.dispose();
      this.cache = new DynamicCache();
    }
    const [start, times] = [performance.now(), []];
    const streamer = new TextStreamer(tokenizer, {
      skip_prompt: true, callback_function: onText, token_callback_function: () => times.push(performance.now()),
    });
    const sequence = await model.generate({...inputs, past_key_values: this.cache, max_new_tokens: mostTokens, streamer});
    this.tokens = [...sequence.data];
    messages.push({role: 'assistant', content: tokenizer.decode(this.tokens.slice(prompt.length), {skip_special_tokens: true})});
    const perSecond = 1000 * (times.length - 1) / (times.at(-1) - times[0]);
    return {tokens: times.length, firstSeconds: (times[0] - start) / 1000, perSecond};
  }
}
