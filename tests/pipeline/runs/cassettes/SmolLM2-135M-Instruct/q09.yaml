interactions:
- request:
    body: '{"model":"SmolLM2-135M-Instruct","messages":[{"role":"system","content":"You
      answer questions about a database with SQLite queries.\n- Write one statement,
      which only reads.\n- Use only the tables and columns of the schema, and quote
      a name that needs it.\n- Return each requested attribute as its own column,
      unless one combined string is asked for.\n- Reply with the query alone, in a
      ```sql block."},{"role":"user","content":"Schema:\nCREATE TABLE \"posts\" (\n  \"Id\"
      INTEGER, -- Examples: 1, 2, 3\n  \"PostTypeId\" INTEGER, -- Examples: 2, 1\n  \"ParentId\"
      INTEGER, -- Examples: 8, 1183, 142\n  \"AcceptedAnswerId\" INTEGER, -- Examples:
      7, 18, 20\n  \"OwnerUserId\" INTEGER, -- Examples: 1, 2, 3\n  \"CreationDate\"
      TEXT, -- Examples: ''2019-01-01T06:27:58.000'', ''2019-01-01T07:53:32.000'',
      ''2019-01-02T05:49:33.000''\n  \"ClosedDate\" TEXT, -- Examples: ''2019-04-05T03:14:12.000'',
      ''2019-08-20T01:48:14.000'', ''2019-09-04T07:18:43.000''\n  \"Score\" INTEGER,
      -- Examples: 0, 1, 2\n  \"ViewCount\" INTEGER, -- Examples: 240, 362, 244\n  \"AnswerCount\"
      INTEGER, -- Examples: 1, 2, 0\n  \"Title\" TEXT, -- Examples: ''How do I speed
      up a bulk import on a replica?'', ''How can I test a recursive query after an
      upgrade?'', ''Is it safe to cancel a recursive query on a large table?''\n  \"Tags\"
      TEXT, -- Examples: ''<sql>'', ''<postgresql>'', ''<sqlite>''\n  PRIMARY KEY
      (\"Id\"),\n  FOREIGN KEY (\"OwnerUserId\") REFERENCES \"users\" (\"Id\"),\n  FOREIGN
      KEY (\"AcceptedAnswerId\") REFERENCES \"posts\" (\"Id\"),\n  FOREIGN KEY (\"ParentId\")
      REFERENCES \"posts\" (\"Id\")\n);\n\nCREATE TABLE \"tags\" (\n  \"Id\" INTEGER,
      -- Examples: 1, 2, 3\n  \"TagName\" TEXT, -- Examples: ''backup'', ''collation'',
      ''indexing''\n  \"Count\" INTEGER, -- Examples: 3, 7, 13\n  PRIMARY KEY (\"Id\")\n);\n\nCREATE
      TABLE \"users\" (\n  \"Id\" INTEGER, -- Examples: 1, 2, 3\n  \"DisplayName\"
      TEXT, -- Examples: ''brisk_gecko_170'', ''brisk_gecko_213'', ''brisk_gecko_37''\n  \"Reputation\"
      INTEGER, -- Examples: 1, 101, 21\n  \"CreationDate\" TEXT, -- Examples: ''2019-01-01T06:26:58.000'',
      ''2019-01-04T00:44:04.000'', ''2019-01-13T10:31:26.000''\n  \"Location\" TEXT,
      -- Examples: ''Germany'', ''India'', ''Canada''\n  PRIMARY KEY (\"Id\")\n);\n\nCREATE
      TABLE \"votes\" (\n  \"Id\" INTEGER, -- Examples: 1, 2, 3\n  \"PostId\" INTEGER,
      -- Examples: 79, 1466, 433\n  \"VoteTypeId\" INTEGER, -- Examples: 2, 3, 1\n  \"UserId\"
      INTEGER, -- Examples: 1, 2, 3\n  \"CreationDate\" TEXT, -- Examples: ''2019-01-12T00:00:00.000'',
      ''2022-03-07T00:00:00.000'', ''2023-08-09T00:00:00.000''\n  \"BountyAmount\"
      INTEGER, -- Examples: 50, 100, 150\n  PRIMARY KEY (\"Id\"),\n  FOREIGN KEY (\"UserId\")
      REFERENCES \"users\" (\"Id\"),\n  FOREIGN KEY (\"PostId\") REFERENCES \"posts\"
      (\"Id\")\n);\n\nQuestion: How many users have not given a location?"}],"temperature":0.0,"max_tokens":96}'
    headers:
      content-type:
      - application/json
    method: POST
    uri: http://llama.test/v1/chat/completions
  response:
    body:
      string: '{"choices":[{"finish_reason":"stop","index":0,"message":{"role":"assistant","content":"To
        find the number of users who have not given a location, we can use the `count()`
        function in the `users` table.\n\n```sql\nSELECT COUNT(*)\nFROM users\nWHERE
        PostId IS NOT NULL;\n```\n\nThis query will return the number of users who
        have not given a location."}}],"created":1798209085,"model":"SmolLM2-135M-Instruct","system_fingerprint":"b1-3c585b3","object":"chat.completion","usage":{"completion_tokens":70,"prompt_tokens":1108,"total_tokens":1178,"prompt_tokens_details":{"cached_tokens":1093}},"id":"chatcmpl-lUHFOOjOtWJJzKvoI1N8Y4BJ1GW9LiQD","timings":{"cache_n":1093,"prompt_n":15,"prompt_ms":1646.165,"prompt_per_token_ms":109.74433333333333,"prompt_per_second":9.112087791928513,"predicted_n":70,"predicted_ms":10971.943,"predicted_per_token_ms":156.74204285714285,"predicted_per_second":6.379909192018224}}'
    headers:
      access-control-allow-origin:
      - ''
      content-length:
      - '906'
      content-type:
      - application/json; charset=utf-8
      keep-alive:
      - timeout=5, max=100
      server:
      - llama.cpp
    status:
      code: 200
      message: OK
- request:
    body: '{"model":"SmolLM2-135M-Instruct","messages":[{"role":"system","content":"You
      answer questions about a database with SQLite queries.\n- Write one statement,
      which only reads.\n- Use only the tables and columns of the schema, and quote
      a name that needs it.\n- Return each requested attribute as its own column,
      unless one combined string is asked for.\n- Reply with the query alone, in a
      ```sql block."},{"role":"user","content":"Schema:\nCREATE TABLE \"posts\" (\n  \"Id\"
      INTEGER, -- Examples: 1, 2, 3\n  \"PostTypeId\" INTEGER, -- Examples: 2, 1\n  \"ParentId\"
      INTEGER, -- Examples: 8, 1183, 142\n  \"AcceptedAnswerId\" INTEGER, -- Examples:
      7, 18, 20\n  \"OwnerUserId\" INTEGER, -- Examples: 1, 2, 3\n  \"CreationDate\"
      TEXT, -- Examples: ''2019-01-01T06:27:58.000'', ''2019-01-01T07:53:32.000'',
      ''2019-01-02T05:49:33.000''\n  \"ClosedDate\" TEXT, -- Examples: ''2019-04-05T03:14:12.000'',
      ''2019-08-20T01:48:14.000'', ''2019-09-04T07:18:43.000''\n  \"Score\" INTEGER,
      -- Examples: 0, 1, 2\n  \"ViewCount\" INTEGER, -- Examples: 240, 362, 244\n  \"AnswerCount\"
      INTEGER, -- Examples: 1, 2, 0\n  \"Title\" TEXT, -- Examples: ''How do I speed
      up a bulk import on a replica?'', ''How can I test a recursive query after an
      upgrade?'', ''Is it safe to cancel a recursive query on a large table?''\n  \"Tags\"
      TEXT, -- Examples: ''<sql>'', ''<postgresql>'', ''<sqlite>''\n  PRIMARY KEY
      (\"Id\"),\n  FOREIGN KEY (\"OwnerUserId\") REFERENCES \"users\" (\"Id\"),\n  FOREIGN
      KEY (\"AcceptedAnswerId\") REFERENCES \"posts\" (\"Id\"),\n  FOREIGN KEY (\"ParentId\")
      REFERENCES \"posts\" (\"Id\")\n);\n\nCREATE TABLE \"tags\" (\n  \"Id\" INTEGER,
      -- Examples: 1, 2, 3\n  \"TagName\" TEXT, -- Examples: ''backup'', ''collation'',
      ''indexing''\n  \"Count\" INTEGER, -- Examples: 3, 7, 13\n  PRIMARY KEY (\"Id\")\n);\n\nCREATE
      TABLE \"users\" (\n  \"Id\" INTEGER, -- Examples: 1, 2, 3\n  \"DisplayName\"
      TEXT, -- Examples: ''brisk_gecko_170'', ''brisk_gecko_213'', ''brisk_gecko_37''\n  \"Reputation\"
      INTEGER, -- Examples: 1, 101, 21\n  \"CreationDate\" TEXT, -- Examples: ''2019-01-01T06:26:58.000'',
      ''2019-01-04T00:44:04.000'', ''2019-01-13T10:31:26.000''\n  \"Location\" TEXT,
      -- Examples: ''Germany'', ''India'', ''Canada''\n  PRIMARY KEY (\"Id\")\n);\n\nCREATE
      TABLE \"votes\" (\n  \"Id\" INTEGER, -- Examples: 1, 2, 3\n  \"PostId\" INTEGER,
      -- Examples: 79, 1466, 433\n  \"VoteTypeId\" INTEGER, -- Examples: 2, 3, 1\n  \"UserId\"
      INTEGER, -- Examples: 1, 2, 3\n  \"CreationDate\" TEXT, -- Examples: ''2019-01-12T00:00:00.000'',
      ''2022-03-07T00:00:00.000'', ''2023-08-09T00:00:00.000''\n  \"BountyAmount\"
      INTEGER, -- Examples: 50, 100, 150\n  PRIMARY KEY (\"Id\"),\n  FOREIGN KEY (\"UserId\")
      REFERENCES \"users\" (\"Id\"),\n  FOREIGN KEY (\"PostId\") REFERENCES \"posts\"
      (\"Id\")\n);\n\nQuestion: How many users have not given a location?"},{"role":"assistant","content":"```sql\nSELECT
      COUNT(*)\nFROM users\nWHERE PostId IS NOT NULL;\n```"},{"role":"user","content":"That
      failed: no such column: PostId\nWrite a corrected query.\n\nQuestion: How many
      users have not given a location?"}],"temperature":0.0,"max_tokens":96}'
    headers:
      content-type:
      - application/json
    method: POST
    uri: http://llama.test/v1/chat/completions
  response:
    body:
      string: '{"choices":[{"finish_reason":"stop","index":0,"message":{"role":"assistant","content":"```sql\nSELECT
        COUNT(*)\nFROM users\nWHERE PostId IS NOT NULL;\n```"}}],"created":1798209096,"model":"SmolLM2-135M-Instruct","system_fingerprint":"b1-3c585b3","object":"chat.completion","usage":{"completion_tokens":23,"prompt_tokens":1169,"total_tokens":1192,"prompt_tokens_details":{"cached_tokens":1108}},"id":"chatcmpl-5ljrdWTeE2HODYrSINy6HnBwqOrvArAj","timings":{"cache_n":1108,"prompt_n":61,"prompt_ms":7219.606,"prompt_per_token_ms":118.35419672131147,"prompt_per_second":8.449214541624572,"predicted_n":23,"predicted_ms":4178.34,"predicted_per_token_ms":181.66695652173914,"predicted_per_second":5.50457837322956}}'
    headers:
      access-control-allow-origin:
      - ''
      content-length:
      - '708'
      content-type:
      - application/json; charset=utf-8
      keep-alive:
      - timeout=5, max=100
      server:
      - llama.cpp
    status:
      code: 200
      message: OK
version: 1
