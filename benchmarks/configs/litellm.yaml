model_list:
  - model_name: @model@
    litellm_params:
      model: openai/@model@
      api_base: @provider@/v1
      api_key: fake

litellm_settings:
  disable_hf_tokenizer_download: true
