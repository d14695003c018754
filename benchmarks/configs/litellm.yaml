model_list:
  - model_name: @model@
    litellm_params:
      model: openai/@model@
      api_base: @provider@/v1
      api_key: fake
  - model_name: @claude@
    litellm_params:
      model: anthropic/@claude@
      api_base: @provider@
      api_key: fake

# The Rust gateway reads the key only from here.
general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
