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
      (\"Id\")\n);\n\nQuestion: What are the display names of the five users with
      the highest reputation, highest first?"}],"temperature":0.0,"max_tokens":96}'
    headers:
      content-type:
      - application/json
    method: POST
    uri: http://llama.test/v1/chat/completions
  response:
    body:
      string: '{"choices":[{"finish_reason":"length","index":0,"message":{"role":"assistant","content":"To
        find the display names of the five users with the highest reputation, first,
        we need to get the highest reputation users. We can do this by using the `SELECT`
        statement with the `Preference` column as the primary key.\n\n```sql\nSELECT
        *\nFROM users\nWHERE Prio > 100;\n```\n\nThis query selects all the users
        with the highest reputation, and then selects the `Prio` column from the `"}}],"created":1798209033,"model":"SmolLM2-135M-Instruct","system_fingerprint":"b1-3c585b3","object":"chat.completion","usage":{"completion_tokens":96,"prompt_tokens":1116,"total_tokens":1212,"prompt_tokens_details":{"cached_tokens":0}},"id":"chatcmpl-51JkvnLW0JeHPkPAcwfCMEdstl1QoW0s","timings":{"cache_n":0,"prompt_n":1116,"prompt_ms":9515.375,"prompt_per_token_ms":8.526321684587813,"prompt_per_second":117.28386952694981,"predicted_n":96,"predicted_ms":17289.652,"predicted_per_token_ms":180.10054166666666,"predicted_per_second":5.552454150031476}}'
    headers:
      access-control-allow-origin:
      - ''
      content-length:
      - '1029'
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
      (\"Id\")\n);\n\nQuestion: What are the display names of the five users with
      the highest reputation, highest first?"},{"role":"assistant","content":"```sql\nSELECT
      *\nFROM users\nWHERE Prio > 100;\n```"},{"role":"user","content":"That failed:
      no such column: Prio\nWrite a corrected query.\n\nQuestion: What are the display
      names of the five users with the highest reputation, highest first?"}],"temperature":0.0,"max_tokens":96}'
    headers:
      content-type:
      - application/json
    method: POST
    uri: http://llama.test/v1/chat/completions
  response:
    body:
      string: '{"choices":[{"finish_reason":"stop","index":0,"message":{"role":"assistant","content":"```sql\nSELECT
        *\nFROM users\nWHERE Prio > 100;\n```"}}],"created":1798209037,"model":"SmolLM2-135M-Instruct","system_fingerprint":"b1-3c585b3","object":"chat.completion","usage":{"completion_tokens":22,"prompt_tokens":1184,"total_tokens":1206,"prompt_tokens_details":{"cached_tokens":1116}},"id":"chatcmpl-60ERCTLbKAeTyloGilUJAS1K0TPLK9Od","timings":{"cache_n":1116,"prompt_n":68,"prompt_ms":1004.139,"prompt_per_token_ms":14.76675,"prompt_per_second":67.71970812805796,"predicted_n":22,"predicted_ms":3385.381,"predicted_per_token_ms":153.88095454545453,"predicted_per_second":6.4985300029745545}}'
    headers:
      access-control-allow-origin:
      - ''
      content-length:
      - '686'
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
