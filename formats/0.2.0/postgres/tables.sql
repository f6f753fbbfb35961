--
-- PostgreSQL database dump
--

\restrict ZeLRVGSpsYh9uVmDmNk4rfhhfxKayKUkv7VTXh2RP3ONNF3UN4uo7H1seY4h0sm

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: mcpbelt_additions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_additions (
    version bigint NOT NULL
);


--
-- Name: mcpbelt_journal; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_journal (
    task text NOT NULL,
    key text NOT NULL,
    value text NOT NULL
);


--
-- Name: mcpbelt_kept; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_kept (
    name text NOT NULL,
    value text NOT NULL
);


--
-- Name: mcpbelt_log_entries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_log_entries (
    log text NOT NULL,
    seq bigint NOT NULL,
    key text,
    value text NOT NULL,
    appended bigint NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: mcpbelt_logs; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_logs (
    name text NOT NULL,
    last_seq bigint NOT NULL
);


--
-- Name: mcpbelt_messages; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_messages (
    id bigint NOT NULL,
    sent bigint NOT NULL,
    deployment text NOT NULL,
    message text NOT NULL
);


--
-- Name: mcpbelt_notes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_notes (
    topic text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    expires bigint NOT NULL
);


--
-- Name: mcpbelt_tasks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_tasks (
    id text NOT NULL,
    deployment text NOT NULL,
    tool text NOT NULL,
    owner text,
    status text NOT NULL,
    epoch bigint NOT NULL,
    attempts bigint NOT NULL,
    ttl bigint NOT NULL,
    created bigint NOT NULL,
    updated bigint NOT NULL,
    expires bigint NOT NULL,
    due bigint,
    progress text,
    detail text
);


--
-- Name: mcpbelt_versions; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.mcpbelt_versions (
    version bigint NOT NULL
);


--
-- Data for Name: mcpbelt_additions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_additions VALUES (2);


--
-- Data for Name: mcpbelt_journal; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'BoQxXA58tBXISNW3L9oHI4PTsKckRj4kxqhkAbidLCo', '1.QIRBkccFfSXUmQxqzaseenJyHc8xA0KSqdBHiq3lHIEPWY149GAO3eGC-dVfUvRVOwTMtA2QrsAzA-wypIWmaSBlZ2-jDwHy_LDGPhvLQgRgh1F7');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'FazQH-FkuqZOgwk5nJhp7EE_ZqS0g7OrZkDmvq4dPDQ', '1.nngr5hy2nSv1f2rnnBpvtrudT3qz-NSNATis3ECJkpfb3kRqcySaqXqCexuXdWL01usxglTgYFnaTjVaZF4MNtQaF2k5cM9Zw-7A_CD9Vv0EKdsrlIoXO5flE4w0YXDO9HMNQirhZX30cpOesMIo');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'n1WBBeodmoHs-oLaDTC1vYRp8pkI4zK7Wmeo6jszfj0', '1.3AKRxlPaaM-9zXUZO2Z1LfPtHI8CvaIlYZS1FjTUVlpJvbvEMaZK0-9W9XRSRjVOHi7Nnqkr0mgSaEAmPAfFJ4RAoiaXUvm7H4Hvr2LykMNvnf9NEdDqKxt457U');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'call', '1.5SLJgjljYZxXSR29uNmE7WLgjILz7pq8sV0O3CepmhSihjk_o3AF3oMhyiekyQDBsrmrCD43H4ave3ALMu9uIxdKO3fXzSvOgwfnBcJJmjyb4N4kjI6P1VdI3miAlrM7j_vT7_XyAIxaJwRSulV6k3QoyIZByQ6hPCC_ZHJ6BMyq2EyvSf897tKpXN6_f5ak7ZIRkCyF06Ln92JVRW5L9RrmQGAkJQWBjqVJhOzWcaWehFC3hv78DxsEuxhLl0HFgJGgdxlmbEWuGNadozdiDvzAxbgAmx_Jtkulxh_B7Czu5DQCCfY8ERwiGqYkPy7eRRjFmKtvzRPfGZhZIGEwcSsLbjkz-nfku5m35arDQtsFXlBQZFyXzW8akq6IFHWZP3if5MoTof5b9jGiL22gC0XS_fL8CLJpash1JZ-mjjY0_AxxuDXLrBUspRj9US1WbVof_VT1tzFJf6R0lGOx-e4yjtLxnFf9aVTNZk0oan4z6co7Hl2v16ctgzW1HfAzAqAlMg1ln44BtNHwEW5vS1AGqS3rO6EwCoe3qvc_QXhpvYDlXsSVQtOMxNa71SgEdgS-T5QLBIcehYfZsRoYiKICbtEUC-ceQzqkFL9QsvwmpZ3Dx2gq9OmKrH_UaM6C5Q');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'Q4fNbKx4gYo86GKuawm6uy0Wr06Vsutm3XKe426nPDs', '1.mLbFtvTgQ9SFC7WthpQEFLTpCYg2HbdkusCRdtiRXfx2RNo_P_sT54WujiLYh6S11hiHqmm9MFoif64sqA');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'XMtLaL4HBcuk3fbW-orkkdhMwwNrBzmmFvxIiQA4CPg', '1._0U9TbngPpLq3VZcsCtNMWqko9jMfK5o-Z7p_BhD5dD4V8vmkuRraXKAloqU4KjC81tYhkqurQ5yf3wt8Q');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'BoQxXA58tBXISNW3L9oHI4PTsKckRj4kxqhkAbidLCo', '1.HovJZZgvWmWTwzcP9y4d4PIDv1NAb0GG6kytLzaTfJaBF0pgdL1gAvrOa1fdEa1-3NOgEOXAAXYM-Fx1F0PS2K9sQS05B8I97bRbF4D_pCOzn9_C');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'FazQH-FkuqZOgwk5nJhp7EE_ZqS0g7OrZkDmvq4dPDQ', '1.HiRLKfLFTLpe3BkKNpgFolF8dzE1bUa7oKS88RHrpMy0SIo97k4jyuymJgFTmGF55KGZNgVs4yUjoj76TSsBz4-qWT95K4zl-D5u5ZOh9YdedXLhG6ypZEaRg0jbs8zk35eSbutUAfIvFZcnCeb7');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'n1WBBeodmoHs-oLaDTC1vYRp8pkI4zK7Wmeo6jszfj0', '1.C9-g3CZhe6hsgIDi60rINQB4bW-iYDOawoDmQuyyLEMSQxxSvNXpGpXbwKbW9vv8meC94_dN-rNrN3jxChAMJKKOyfTHm6tpjxCT1uBl3GQIwVjST3lheHPKBqs');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'call', '1.iiy9czN2Akhwe8YCDcd0BCttf5tDT0RZhv1iu4-Ievip_Uwj-rc4Gqmw4wV4PBdnFT7uczAhekPeoB1Ygt0ILkyptSFXU2LwC3iEbeJ0dFYPeVyRtSbY17AVqgKfAF-ETixYu4r22CAAPcO798fRtKxqHTHIr_glqW-HWW41bn0NDIcKro37h0Ac8I_D_QT3xClfR4MlwdXgNSg5QzmHAALfSe3CCqFTMekiIJimD0wJ8Ljg8PG9RLK-Zujlmats_k_SK4_1nx7cDZjI6UvoIL2lbhSUshzXyl_3FUpc3lrRCoxqiaNae-cQpsiRz7b33LkFIDQmkiT4vXSPyMN4cJyHtFwVm2U6Kicaenff1pNEzoSXZA077JPOOxNsFexr2NOgmVUxTJ83_7YtQad6q5e7d8DZsd7IM2bd7IDXlfylQtQoIFLyl6D9JlwUIlM6CgZz-Q3QWlpFSt3tgqNws-jLGriWaIoWJu6bbJORTEDSWQ6Q4mbTAMFu8-VJ1h_iPoL93simQSgJwmz_344NoD9c2RmBEMBAuqSWqLP_MeqAcD6RPmOkVpyESukYg2OOZpaPn7Ic0oJUPWDuESvofa46mBVP70VZyH27N6tbYlpw2SiUW9YuImAY_VdJT_4Spg');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'RiM5rhvuLoB-cb0e6qghVCwrrCzTd_Ra6X-gz145nWI', '1.QurDXthjQM5_82kNSvrpkFeV-S8y3JCCF_Xe_s5RedrSYXOEwXOyWp1XGlW6Zs94idX7mTVDM2vuRCJVqlnRy9F8FdZr1OuzxbNdUz6jYS7SWU4mcWFizdMBcxrLD0YBApJUPbY0SBD50Ht8zMEaOw');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'Q4fNbKx4gYo86GKuawm6uy0Wr06Vsutm3XKe426nPDs', '1.caQd1vO7CdQYd5aBJ9mnIhvPdLhLf83qKueh7ySjNmo0xfT2FcszM8gUwdOekO704JHvf9wj-WsJ6VF0gA');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'XMtLaL4HBcuk3fbW-orkkdhMwwNrBzmmFvxIiQA4CPg', '1.iVjtwXLbP_9lcweM-rlw0sVBx5T212uk5z1GY2s3rZIwkJ7aIwJjnuply6W1MQze4P3iKxNxzXCuTfY-Lg');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'RiM5rhvuLoB-cb0e6qghVCwrrCzTd_Ra6X-gz145nWI', '1.VAXHn0M2OECBxDk9Krs6cNP582yrYMhi2ocyxwu700SczCllEe9x7yvED8Rjs4nMGCkMILY1Xik4Ew22UacGKYs0rP06EYZlgsf_mJrRkq_418UqM5aamworr4kK0eD2oEjDDpqyxxPQZ0xBCJMB8w');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'R55UZJC7v3Q0N7OpGQKlZJyoT4HutHFNSBCAy2KcoUY', '1.9Izd-xlAp8nGpKuIDbrqO7pcqRjA67_Sa8I8xUNHwZdTGcM-iw4dXLOsY6br655F_U-6SuhvSmKwjb7amJvf_M24YX0vwNh5SWaF8-ZsKSLN13FTopmpJMf3rOKoTdNpEBlcqIJVAVSl');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'lvQysjB6jfTiqEo-SyZK08ovD_p6ExdO1eqLh7hzjhM', '1.v-fEF22JI6cw_G6Ed2CmhCwwk3gal702xTbtnB8Mi2GzcSs2YJuOK7-sZPB-xaqH7yVhpyylfHhziAXg0A');
INSERT INTO public.mcpbelt_journal VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', '0TxKsWu_pgaZS0MA0YaI1wtRPwv-lPFSGlloviDnyBQ', '1.wmCsW7hlC9Jo2mSyts6GbGY0o7k8ElzN1kzQZv3xMy5_tQPVZQokHWqlisuSHG0_nENC3IQTFO8gWy3EgQ');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'BoQxXA58tBXISNW3L9oHI4PTsKckRj4kxqhkAbidLCo', '[1,["call","id","xAH6WFkuPnXIg7NFAPpe7EBE"]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'FazQH-FkuqZOgwk5nJhp7EE_ZqS0g7OrZkDmvq4dPDQ', '[1,["question","pWfMnyfh1_ZeU49MQXeITxC4zc2-LaJwggZSsaVzJQQ.0.1","go"]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'n1WBBeodmoHs-oLaDTC1vYRp8pkI4zK7Wmeo6jszfj0', '[1,["answer","go",{"action":"accept","content":{}}]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'call', '[1,{"version":0,"arguments":{"file":"lines","millis":0,"steps":4},"meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"mcpbelt","version":"0.2.0"},"io.modelcontextprotocol/clientCapabilities":{"elicitation":{"form":{},"url":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}},"progressToken":4},"principal":null,"responses":{"go":{"action":"accept","content":{}}},"own_state":null}]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'Q4fNbKx4gYo86GKuawm6uy0Wr06Vsutm3XKe426nPDs', '[1,["step","0",null]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'XMtLaL4HBcuk3fbW-orkkdhMwwNrBzmmFvxIiQA4CPg', '[1,["step","1",null]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'RiM5rhvuLoB-cb0e6qghVCwrrCzTd_Ra6X-gz145nWI', '[1,["question","uGoNQkvbU6sOvpCd912BmZRSmdglWNeP0IZ5pm4WduA.0.1","who"]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'BoQxXA58tBXISNW3L9oHI4PTsKckRj4kxqhkAbidLCo', '[1,["call","id","z6kz32AqXlAeY6127HicAqRv"]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'FazQH-FkuqZOgwk5nJhp7EE_ZqS0g7OrZkDmvq4dPDQ', '[1,["question","pWfMnyfh1_ZeU49MQXeITxC4zc2-LaJwggZSsaVzJQQ.0.1","go"]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'n1WBBeodmoHs-oLaDTC1vYRp8pkI4zK7Wmeo6jszfj0', '[1,["answer","go",{"action":"accept","content":{}}]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'call', '[1,{"version":0,"arguments":{"file":"lines","millis":0,"steps":4},"meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"mcpbelt","version":"0.2.0"},"io.modelcontextprotocol/clientCapabilities":{"elicitation":{"form":{},"url":{}},"extensions":{"io.modelcontextprotocol/tasks":{}}},"progressToken":6},"principal":null,"responses":{"go":{"action":"accept","content":{}}},"own_state":null}]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'Q4fNbKx4gYo86GKuawm6uy0Wr06Vsutm3XKe426nPDs', '[1,["step","0",null]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'XMtLaL4HBcuk3fbW-orkkdhMwwNrBzmmFvxIiQA4CPg', '[1,["step","1",null]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'RiM5rhvuLoB-cb0e6qghVCwrrCzTd_Ra6X-gz145nWI', '[1,["question","uGoNQkvbU6sOvpCd912BmZRSmdglWNeP0IZ5pm4WduA.0.1","who"]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', '0TxKsWu_pgaZS0MA0YaI1wtRPwv-lPFSGlloviDnyBQ', '[1,["step","3",null]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'R55UZJC7v3Q0N7OpGQKlZJyoT4HutHFNSBCAy2KcoUY', '[1,["answer","who",{"action":"accept","content":{"name":"Ada"}}]]');
INSERT INTO public.mcpbelt_journal VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'lvQysjB6jfTiqEo-SyZK08ovD_p6ExdO1eqLh7hzjhM', '[1,["step","2",null]]');


--
-- Data for Name: mcpbelt_kept; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_kept VALUES ('key 1 plain', 'vIjCg7Gt0YzxiGV-nFXUm2nM5xr2dBJcnBu0hpowqCs');


--
-- Data for Name: mcpbelt_log_entries; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_log_entries VALUES ('sealed', 1, NULL, '1 75ApOvwr7h_c0zNpgBGV-Onm work', 1798785911361, 1798785971361);
INSERT INTO public.mcpbelt_log_entries VALUES ('sealed', 2, NULL, '1 75ApOvwr7h_c0zNpgBGV-Onm task:6b37527f480b8eac84a77adb9e81b92fd23f8d36 task:6b37527f57b3027b0266fb519955379789e4b4c5 work', 1798785911389, 1798785971389);
INSERT INTO public.mcpbelt_log_entries VALUES ('sealed', 3, NULL, '1 75ApOvwr7h_c0zNpgBGV-Onm note:x4lHYmHGoX-3f-qpZaooFJrTMonC38lagpf8awH8sTw', 1798785911519, 1798785971519);
INSERT INTO public.mcpbelt_log_entries VALUES ('plain', 1, NULL, '1 CylpaybJY05FFeW6v3jbFAcR work', 1798785912580, 1798785972580);
INSERT INTO public.mcpbelt_log_entries VALUES ('plain', 2, NULL, '1 CylpaybJY05FFeW6v3jbFAcR task:6b375280731fd82f2ece3e499e88b40606a95c7a task:6b375280eacb5ef8fcf0e9690f04be9441767f3a work', 1798785912609, 1798785972609);
INSERT INTO public.mcpbelt_log_entries VALUES ('plain', 3, NULL, '1 CylpaybJY05FFeW6v3jbFAcR task:6b375280731fd82f2ece3e499e88b40606a95c7a', 1798785912637, 1798785972637);
INSERT INTO public.mcpbelt_log_entries VALUES ('plain', 4, NULL, '1 CylpaybJY05FFeW6v3jbFAcR note:EQGyxiMnI6dYU0AnLTy5QiNj-aVTEfh2LpVfrATpCQY', 1798785912740, 1798785972740);


--
-- Data for Name: mcpbelt_logs; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_logs VALUES ('sealed', 3);
INSERT INTO public.mcpbelt_logs VALUES ('plain', 4);


--
-- Data for Name: mcpbelt_messages; Type: TABLE DATA; Schema: public; Owner: -
--



--
-- Data for Name: mcpbelt_notes; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_notes VALUES ('pt5pQ5p4ePpLlP0RJSVCW2W99cGLx90HIoFmgmYprbM', 'run 1', '1.jNoiJVPXjoJkb8b1qvFMWXCcBEtmdnqnCHRTb9_NMrQIKXtoohG9A-JhzDi4o45itEo_I8L1MAQa2PgcXzCo3DDR6ouVIpoYjxEA-gl7E_dnERsCgUcDya6W437wXNOa1Fq3EhFV1Dq24BXILa6oJqnHktkZg3OmJquhPBO5fYiBKwW95jafFuf5N9O5UNS0_qEJaXQYrTyyoKCEF9HCpB9E2U_2thiC0MpbD7LyC-GdOuU', 1798788011000);
INSERT INTO public.mcpbelt_notes VALUES ('pt5pQ5p4ePpLlP0RJSVCW2W99cGLx90HIoFmgmYprbM', 'reply', '1.XIoKj6OmJLj-sehXsGDStmQBxv5vmBXIrPM0GgjcNPqJaPNbfVqKgol7IlVztyYGHnRb0xW4rNAVeh6AiE4ZXeKOpffpjLSrQIRku1DOjMMTKXeBYqz8Vrb7OwHVeJcAHaapjJQkn4NKiXqz6TeM9asCC2Ok7sdc0UEDIwMvcdPOyFnG3iL-Bz89PZDQlJvaHvjtEMtdhWiRM-pxiBrRPNwlLlk1t4DAzHwm9UpZKTUTMksMVsnNNlZAakpmB71wwWt705oLLXHJVc3HbsWZ5HZFl1C9GiaUNX4tAsA1sxtEHkDbwYBpqRyUMkBkG1LCSg', 1798788010999);
INSERT INTO public.mcpbelt_notes VALUES ('-oe2rXVxZ8457Sr3t73c3PTb4XRBmrVYwelryU1824I', 'run 1', '1.oHMg8AhFm6EAw9rUXM8AUowLWUNc59_MrJ3VDG6iQFePZsAMIcqMGGsyQURh4kQ2l5oYV2irE2D6TDHamTChq9bix0i_o4NXOaCCqshubA8d8ys6IpwJ55aYYr-z0QQBz0nvh7VqMnxbgi-HNXWXxachxTu2G-M5LuvdJ9NCQVxwXsGpAM37-8lvlrAgJOBQkNY07fit44dVJ3BuwexjETdg5946A3z2qSq5FMEPSSyWWb8', 1798788011000);
INSERT INTO public.mcpbelt_notes VALUES ('-oe2rXVxZ8457Sr3t73c3PTb4XRBmrVYwelryU1824I', 'reply', '1.OgPL9_zzBmCJvpXTrjCmdgeGjt67RmdxVmffv_PwbKWEJHnWDFVkdbpgVNgvOZ_4I56_TFBvuyai8YLjcoNnOpBBv3Ouhg8iZa_tZkjvXS0R3ov3lf_imjRml41VIAvrXwixrKeYE9Np2eb1P5QstyzVH0o6M6h752NyHxXhRtvHRmWBeVdNxmgQubHaOKEtqTZ6-_gPFEFVipD6iu3lgJ80aHdluIylWIif5PrTxZrFvpA-GtCppXICgVY2Cj12ki5a2ZYC_nVd02LEz8Qwhj6tJn45gggiUYbg-tuQB_1Uo2KqGCyBeyOSITql3ffkDA', 1798788010999);
INSERT INTO public.mcpbelt_notes VALUES ('qhJyaVVa6UkYF1lwIi3cmqMmLXYEP0Rgg6eh4xjsvlI', 'YGrwihNnvKA7YrkiFeOEpKE735tuIwfU29-94mWvU10', '[1798785911516,["O4U1GKfIIdxBvChJ_A2YKc6TWCoJe-pAKMwMb7dB2Yc","x4lHYmHGoX-3f-qpZaooFJrTMonC38lagpf8awH8sTw"]]', 1801377911517);
INSERT INTO public.mcpbelt_notes VALUES ('x4lHYmHGoX-3f-qpZaooFJrTMonC38lagpf8awH8sTw', '28NCKGcf5lOK_7qsl5XRNu7d0qA0Mlmv63qVWRkNMPI', '1.k0s9o7kzrcaRvz9d-IPWt2SmOzoN7dFDnTtspNjV8Bz7gSKpdXmnysiedzKPK9avltn2tzHYS9wGcwXYokCq', 1801377911518);
INSERT INTO public.mcpbelt_notes VALUES ('2rCAZHN2eSotpUGzFJoTh3RUF4S8pPtAaOd0_H_-XD8', 'run 1', '1.jty-vh5MIykbR3QvrWCIn0sH7e0d3YaS1NNJPXr5v43JVyFieqiuxpnNp0o453zsonRgEtHkNkcC9hFJxBgI9iDZ90jWuqZM3S1liq9goFdkbLwYDRZY--jY0zyfW4asL_RnbHQ8-bda0i-YjOsoW61MfPay4t7-Nkw8a56stdS5wSDjgRGgb6JkGnSG51tsfiQWSb2i_P3ewGUBdWlJrYZy76D8UaBLxHSOnBXTpzj6aUc', 1798788012001);
INSERT INTO public.mcpbelt_notes VALUES ('2rCAZHN2eSotpUGzFJoTh3RUF4S8pPtAaOd0_H_-XD8', 'reply', '1.uNrCazMopJRUlXEdIXRPXW-D65v-k7n-zxi7hLSeRA4HPBFyTw3xrc6DNH4PdGQVGY6e_quwfFEQWFZ5eSdKUb7mtJCYL-PLnE8uwpSu4__rOlX9M5SsfGmdNnIGRaSGNTuE7VieVChdDnXmBN1qAgjIfzY3Aayc5VTzHKYFtU5s0AvGJoh7hHLSurwY8CaLX93wMxJZhCLu0MgY8WVmBOPC9yeTukmNsky31_1rHVQ7CcGgy6PG52zUn1YpaIGJSobIcjQRA4MZ9b3aG2zTCnEnUiQrVDtj80aAJjcDdDJN-B0hqSFzO6KqYS5kYrY2gQ', 1798788012000);
INSERT INTO public.mcpbelt_notes VALUES ('sPg6xxavSrm3jxyQ8_FT7qmJkBlwtM-oIuWOgMeGn3o', 'run 1', '1.u8ZGkglK6hs8r1zLGULhjMFxTDM0XzO3I6JT0B3jTb4qDvBm4Hv78hJfTdzbdrM9on-CZ4Kb0nqyZ_UwiJ3L2LzlyRmZ3LGfNLFPy4cpsMB9q9ZB9B5B69PJKh1LgcyP23vPb9om94UxWRKcREBEy34neGdt97zizMyaIkFZ3EQTuwdnkSQKgR3oZ7vZrAY_Jquu0RIwa0aghE1x-eu2_7ci-vz__BA82-O0JN1b-55_f3E', 1798788012000);
INSERT INTO public.mcpbelt_notes VALUES ('sPg6xxavSrm3jxyQ8_FT7qmJkBlwtM-oIuWOgMeGn3o', 'reply', '1.2bMwNIb8_DFlwtqMMzkEHvDhyNYtqLNuElcjbTY8MjiHftWml2mAhkknvoToxn7lvGnlei5AWCgLsi70OS5TvfjaBYI_732RU_z1EutQwjkfTY5XiaojqNlTidC-cdYlOoDZyJx13AV6eljCu6hQk37dueMR5E1KBXvayVa06TdBLLeqy9_XFUDHU1EbWgIdgCTWu7XNasKROhH84eGIFRBQOuz6AJQglYfV3w4u5q0RMeZ9C2uyFaWO8Vsu18hiKN5Y5RgUnbLGTSyzHtxHuDHcCr_yzusg7bLqV2WwR1gaTWhyImw-_GHmce7gynrLMg', 1798788012000);
INSERT INTO public.mcpbelt_notes VALUES ('AtL8fk9L-sbq01RZMXCej-B1IRfYhWgiWbTO-h8sqHk', 'Y_dIM-K1UNx7mjGqYIOrbFYux1_k81_3v9nQQr-2fFY', '[1798785912737,["BaYMdzWubSyVp8EUYGwLO6AQg06McE2c9xmwLzC6JYE","EQGyxiMnI6dYU0AnLTy5QiNj-aVTEfh2LpVfrATpCQY"]]', 1801377912738);
INSERT INTO public.mcpbelt_notes VALUES ('EQGyxiMnI6dYU0AnLTy5QiNj-aVTEfh2LpVfrATpCQY', '28NCKGcf5lOK_7qsl5XRNu7d0qA0Mlmv63qVWRkNMPI', '1.CH0lMrybY4Zn155AqnFUxWuRUJv90ekSlFlp-EjQApyaBzK0Zzpfo9uMJVpG6uhxTSNDgCqEUdrgZ3LRnkFQ', 1801377912739);


--
-- Data for Name: mcpbelt_tasks; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_tasks VALUES ('6b37527f480b8eac84a77adb9e81b92fd23f8d36', 'sealed', 'count_and_ask', NULL, 'input_required', 2, 0, 86400000, 1798785911369, 1798785911376, 1798872321374, NULL, '1.GTx20eLz-w5Z3grLB6Iev5IgHRiahSOAXE51XUwNoHqXSOjoZxI1dWHe_mKsu267e0dNO2GXMmB9Nl-LuaEIY4JzNLFKl2N-05hW9OtgUKchgyf51h_XJ2HLFGs', '1.w0xMaOtPcKJK2-UBHwuTdBfdI9J9rn80hJeJ6EBSA7OBVv4Ne1x5wyzZ7yilK6SH1vLA2Z72igGjbb53baGWCmETWpJ1e_O5dJmHhPsPCIKcaFBC8tjDVaLTlNQ-YK_81H5BlaAkEovQ4Cm2BIwaG-MKupHlOOCU6Ug5z0w0QCvc_VWIN7P38bxaLkeTn8_6tUDl4tdJyCet26_r5xbRP-4ynNN1XBJPHpAGmBuIS14zKFB7HJvOAktWzwsRnJIWMs7zo38UY86xzG8Ju-1cw3yiq5eW-QT81K9489ZcgBEnhn1WAlo9j928L4c-UWuZaWxn6dSKClyPQT-HOSjMFnokO_2r6A');
INSERT INTO public.mcpbelt_tasks VALUES ('6b37527f57b3027b0266fb519955379789e4b4c5', 'sealed', 'count_and_ask', NULL, 'completed', 5, 0, 86400000, 1798785911359, 1798785911384, 1798872321383, NULL, '1.F66dsX_Aggh-H6V-pk9fil6wgLDqOeAn2KKbIamk5F0fpAzGNhhufVzpJb_PqscddXuH4zr5wpFr97gB7hHYMcThpUZ1JIaOTCCnLFSj6T0VOljCSceAvCBRAcs', '1.AcpmWu29Skpb8riBgMdGu82i_q6pTy9l9ppJVe5l7qEuB9nIrodCre9VdJHZgJmgHQVgXyi3v1ebQ6yABgQYniqQR2uKvNg6ahqEr378RyEgrEc2WIDK2pRslSWtSmNRJGe9W5kT0ozaTmW4PYTdcYFSk0ksyyHHf57t8Ng_qwQy6hBmbkPqrjai0SOKuA');
INSERT INTO public.mcpbelt_tasks VALUES ('6b375280eacb5ef8fcf0e9690f04be9441767f3a', 'plain', 'count_and_ask', NULL, 'input_required', 2, 0, 86400000, 1798785912593, 1798785912601, 1798872322599, NULL, '[1,{"done":2,"total":4,"message":"Step 1 is done."}]', '[1,{"questions":{"who":{"method":"elicitation/create","params":{"message":"Half done. Who is the rest for?","requestedSchema":{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]},"mode":"form"}}}}]');
INSERT INTO public.mcpbelt_tasks VALUES ('6b375280731fd82f2ece3e499e88b40606a95c7a', 'plain', 'count_and_ask', NULL, 'completed', 5, 0, 86400000, 1798785912576, 1798785912609, 1798872322608, NULL, '[1,{"done":4,"total":4,"message":"Step 3 is done."}]', '[1,{"result":{"content":[{"text":"Counted 4 steps for Ada.","type":"text"}],"resultType":"complete"}}]');


--
-- Data for Name: mcpbelt_versions; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.mcpbelt_versions VALUES (1);


--
-- Name: mcpbelt_additions mcpbelt_additions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_additions
    ADD CONSTRAINT mcpbelt_additions_pkey PRIMARY KEY (version);


--
-- Name: mcpbelt_journal mcpbelt_journal_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_journal
    ADD CONSTRAINT mcpbelt_journal_pkey PRIMARY KEY (task, key);


--
-- Name: mcpbelt_kept mcpbelt_kept_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_kept
    ADD CONSTRAINT mcpbelt_kept_pkey PRIMARY KEY (name);


--
-- Name: mcpbelt_log_entries mcpbelt_log_entries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_log_entries
    ADD CONSTRAINT mcpbelt_log_entries_pkey PRIMARY KEY (log, seq);


--
-- Name: mcpbelt_logs mcpbelt_logs_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_logs
    ADD CONSTRAINT mcpbelt_logs_pkey PRIMARY KEY (name);


--
-- Name: mcpbelt_messages mcpbelt_messages_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_messages
    ADD CONSTRAINT mcpbelt_messages_pkey PRIMARY KEY (id);


--
-- Name: mcpbelt_notes mcpbelt_notes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_notes
    ADD CONSTRAINT mcpbelt_notes_pkey PRIMARY KEY (topic, key);


--
-- Name: mcpbelt_tasks mcpbelt_tasks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_tasks
    ADD CONSTRAINT mcpbelt_tasks_pkey PRIMARY KEY (id);


--
-- Name: mcpbelt_versions mcpbelt_versions_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_versions
    ADD CONSTRAINT mcpbelt_versions_pkey PRIMARY KEY (version);


--
-- Name: mcpbelt_log_entries_expires; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX mcpbelt_log_entries_expires ON public.mcpbelt_log_entries USING btree (expires);


--
-- Name: mcpbelt_log_entries_key; Type: INDEX; Schema: public; Owner: -
--

CREATE UNIQUE INDEX mcpbelt_log_entries_key ON public.mcpbelt_log_entries USING btree (log, key) WHERE (key IS NOT NULL);


--
-- Name: mcpbelt_notes_expires; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX mcpbelt_notes_expires ON public.mcpbelt_notes USING btree (expires);


--
-- Name: mcpbelt_tasks_due; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX mcpbelt_tasks_due ON public.mcpbelt_tasks USING btree (deployment, due) WHERE (due IS NOT NULL);


--
-- Name: mcpbelt_tasks_expires; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX mcpbelt_tasks_expires ON public.mcpbelt_tasks USING btree (expires);


--
-- Name: mcpbelt_tasks_unfinished; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX mcpbelt_tasks_unfinished ON public.mcpbelt_tasks USING btree (deployment, owner, expires, status) WHERE (status = ANY (ARRAY['working'::text, 'input_required'::text]));


--
-- Name: mcpbelt_journal mcpbelt_journal_task_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.mcpbelt_journal
    ADD CONSTRAINT mcpbelt_journal_task_fkey FOREIGN KEY (task) REFERENCES public.mcpbelt_tasks(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--

\unrestrict ZeLRVGSpsYh9uVmDmNk4rfhhfxKayKUkv7VTXh2RP3ONNF3UN4uo7H1seY4h0sm

