model_list:
  - model_name: openai-chat
    litellm_params:
      model: openai/@gpt@
      api_base: http://127.0.0.1:@provider@/v1
      api_key: fake
  - model_name: anthropic
    litellm_params:
      model: anthropic/@claude@
      api_base: http://127.0.0.1:@provider@
      api_key: fake

litellm_settings:
  disable_hf_tokenizer_download: true
